"""Sums, extremes and moments."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.dtype_groups import INT64, MODEL_DTYPES
from ...ops.error_bounds import as_float64
from ...ops.formats import FLOAT64, FLOATS, HEADROOM, working_dtype
from ...ops.reductions.statistics import mean_and_variance, pairwise_sum
from ...registry import Array, DType
from .declaration import kernel
from .ordering import comparable
from .pieces import largest_magnitude


@kernel(ops.reduce_sum, MODEL_DTYPES)
def reduce_sum(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
    if x.dtype not in FLOATS:
        return np.asarray(x.sum(axis, INT64, keepdims=keepdims))
    total = pairwise_sum(x, axis)
    if x.dtype == FLOAT64 and not np.isfinite(total).all():
        # A partial sum may have overflowed where the whole does not.
        rescaled = pairwise_sum(np.asarray(x / HEADROOM), axis) * HEADROOM
        total = np.where(np.isfinite(total), total, rescaled)
    return (np.expand_dims(total, axis) if keepdims else total).astype(working_dtype(x.dtype))


@kernel(ops.reduce_max, MODEL_DTYPES)
def reduce_max(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
    return np.asarray(comparable(x).max(axis, keepdims=keepdims)).astype(x.dtype)


@kernel(ops.reduce_min, MODEL_DTYPES)
def reduce_min(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
    return np.asarray(comparable(x).min(axis, keepdims=keepdims)).astype(x.dtype)


@kernel(ops.moments, FLOATS)
def moments(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> tuple[Array, ...]:
    results = mean_and_variance(as_float64(x), axis, keepdims)
    return tuple(each.astype(working_dtype(x.dtype)) for each in results)


@kernel(ops.abs_max, FLOATS)
def abs_max(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
    return largest_magnitude(x, axis, keepdims)


@kernel(ops.squared_l2_norm, FLOATS)
def squared_l2_norm(x: Array, *, dtype: DType) -> Array:
    squares = x.astype(dtype, order="C").reshape(-1)
    squares *= squares
    return np.array([squares.sum(dtype=FLOAT64)]).astype(dtype)
