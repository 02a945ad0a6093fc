"""Sums and maxima."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ...ops.formats import FLOAT64, FLOATS, HEADROOM, working_dtype
from ...registry import Array, DType
from .declaration import kernel
from .pieces import largest_magnitude


def _sum(x: Array, axes: tuple[int, ...]) -> Array:
    """Sum in float64 along one contiguous axis, which is the only way NumPy adds pairwise."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [x.shape[axis] for axis in kept] + [math.prod(x.shape[axis] for axis in axes)]
    terms = np.ascontiguousarray(x.transpose(*kept, *axes)).reshape(shape)
    return np.asarray(terms.sum(axis=-1, dtype=FLOAT64))


@kernel(ops.reduce_sum, FLOATS)
def reduce_sum(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
    total = _sum(x, axis)
    if x.dtype == FLOAT64 and not np.isfinite(total).all():
        # A partial sum may have overflowed where the whole does not.
        rescaled = _sum(np.asarray(x / HEADROOM), axis) * HEADROOM
        total = np.where(np.isfinite(total), total, rescaled)
    return (np.expand_dims(total, axis) if keepdims else total).astype(working_dtype(x.dtype))


@kernel(ops.abs_max, FLOATS)
def abs_max(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Array:
    return largest_magnitude(x, axis, keepdims)


@kernel(ops.squared_l2_norm, FLOATS)
def squared_l2_norm(x: Array, *, dtype: DType) -> Array:
    squares = x.astype(dtype, order="C").reshape(-1)
    squares *= squares
    return np.array([squares.sum(dtype=FLOAT64)]).astype(dtype)
