"""Means and variances along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from ...registry import (
    Array,
    DType,
    Placement,
    Spec,
    Tensor,
    define_op,
    register_decomposition,
    register_error_bound,
)
from ..arguments import inferred, require_dtype
from ..elementwise.conversion import in_dtype, widened
from ..elementwise.table import divide, multiply, subtract
from ..error_bounds import as_float64, least_normal, register_formula
from ..formats import FLOAT64, working_dtype
from . import SUM_TOLERANCE, reduce_sum, reduced


class Moments(NamedTuple):
    """The mean, and the mean of the squared distances from it."""

    mean: Tensor
    variance: Tensor


def pairwise_sum(x: Array, axes: tuple[int, ...]) -> Array:
    """Sum in float64 along one contiguous axis, which is the only way NumPy adds pairwise."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [x.shape[axis] for axis in kept] + [_count(x, axes)]
    terms = np.ascontiguousarray(x.transpose(*kept, *axes)).reshape(shape)
    return np.asarray(terms.sum(axis=-1, dtype=FLOAT64))


def _count(x: Tensor, axes: tuple[int, ...]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def mean_of(x: Array, axis: tuple[int, ...], keepdims: bool = True) -> Array:
    """The mean of an array in float64. It is NaN where there are no elements."""
    mean = np.asarray(pairwise_sum(x, axis) / _count(x, axis))
    return np.expand_dims(mean, axis) if keepdims else mean


def mean_and_variance(x: Array, axis: tuple[int, ...], keepdims: bool = True) -> Moments:
    """The moments of a float64 array."""
    squares = np.asarray(np.square(x - mean_of(x, axis)))
    return Moments(mean_of(x, axis, keepdims), mean_of(squares, axis, keepdims))


@define_op
def reduce_mean(
    x: Tensor,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """The mean of floats along `axis`, in x's dtype. It is NaN where there are no elements."""
    require_dtype("x", x)
    shape, attrs = reduced(x, axis, keepdims)
    return inferred(Spec(shape, x.dtype), **attrs)


@register_decomposition(reduce_mean)
def _sum_then_divide(x: Tensor, *, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    return in_dtype(divide(reduce_sum(x, axis=axis, keepdims=keepdims), _count(x, axis)), x.dtype)


def _mean_error(dtype: DType, exact: Any, x: Array, *, axis: Any, keepdims: bool) -> Array:
    tolerance = 2 * SUM_TOLERANCE[working_dtype(dtype)]
    return mean_of(np.asarray(np.abs(x) * tolerance), axis, keepdims) + least_normal(dtype)


register_formula(reduce_mean, mean_of, _mean_error)


@define_op
def moments(
    x: Tensor,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Moments:
    """The mean and the variance along `axis`, with no correction for a small sample.

    Both are float32, or float64 if `x` is.
    """
    require_dtype("x", x)
    shape, attrs = reduced(x, axis, keepdims)
    result = Spec(shape, working_dtype(x.dtype))
    return inferred(Moments(result, result), **attrs)


@register_decomposition(moments)
def _two_passes(x: Tensor, *, axis: tuple[int, ...], keepdims: bool) -> Moments:
    wide = widened(x)
    mean = reduce_mean(wide, axis=axis, keepdims=True)
    distances = subtract(wide, mean)
    variance = reduce_mean(multiply(distances, distances), axis=axis, keepdims=keepdims)
    return Moments(mean.reshape(variance.shape), variance)


@register_error_bound(moments)
@np.errstate(all="ignore")
def _moments_error(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Moments:
    wide = as_float64(x)
    mean, variance = mean_and_variance(wide, axis, keepdims)
    shift = _mean_error(x.dtype, mean, wide, axis=axis, keepdims=keepdims)
    # Every distance may be off by the mean's error, and then their squares are summed.
    summing = 2 * SUM_TOLERANCE[working_dtype(x.dtype)] * variance + least_normal(x.dtype)
    return Moments(shift, shift * (2 * np.sqrt(variance) + shift) + summing)
