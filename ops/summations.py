"""For each op that adds terms up: how many go into one element, and what their sizes add up to.

Checks work out from this what an accumulator of a given dtype may lose. The ops that add up
products say the same through `register_sum_of_products`.
"""

import math
from typing import Any

import numpy as np

from ..registry import Array, register_summation
from .activations import log_softmax, softmax
from .error_bounds import FORMULAS, as_float64, in_float64
from .normalization import layer_norm, rms_norm
from .reductions import cumsum, reduce_sum
from .reductions.norms import squared_l2_norm
from .reductions.statistics import mean_and_variance, mean_of, moments, reduce_mean

Summation = tuple[int, Any]


def _count(x: Array, axes: tuple[int, ...]) -> int:
    return math.prod(x.shape[axis] for axis in axes if x.ndim)


def _sizes(x: Array) -> Array:
    return np.asarray(np.abs(as_float64(x)))


@register_summation(reduce_sum)
def _sum(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Summation:
    return _count(x, axis), _sizes(x).sum(axis, keepdims=keepdims)


@register_summation(reduce_mean)
def _mean(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Summation:
    return _count(x, axis), mean_of(_sizes(x), axis, keepdims)


@register_summation(moments)
def _moments(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Summation:
    sizes = _sizes(x)
    squares = np.asarray(np.square(sizes))
    return _count(x, axis), (mean_of(sizes, axis, keepdims), mean_of(squares, axis, keepdims))


@register_summation(cumsum)
def _running_sum(x: Array, *, axis: int) -> Summation:
    return _count(x, (axis,)), FORMULAS[cumsum](_sizes(x), axis=axis)


@register_summation(squared_l2_norm)
def _squares(x: Array, **_: Any) -> Summation:
    return x.size, np.square(_sizes(x)).sum().reshape(1)


@register_summation(softmax)
def _softmax(x: Array, *, axis: int) -> Summation:
    return _count(x, (axis,)), FORMULAS[softmax](as_float64(x), axis=axis)


@register_summation(log_softmax)
def _log_softmax(x: Array, *, axis: int) -> Summation:
    """A relative error in the sum is an absolute error in its logarithm."""
    return _count(x, (axis,)), np.ones(x.shape)


@register_summation(rms_norm)
def _rms_norm(x: Array, weight: Array | None, *, epsilon: float) -> Summation:
    return x.shape[-1], np.abs(FORMULAS[rms_norm](*in_float64([x, weight]), epsilon=epsilon))


@register_summation(layer_norm)
def _layer_norm(x: Array, weight: Array | None, bias: Any, *, epsilon: float) -> Summation:
    """The mean's error shifts the result, and the variance's scales it."""
    last = (x.ndim - 1,)
    mean, variance = mean_and_variance(as_float64(x), last)
    sizes = (mean_of(_sizes(x), last) + np.abs(as_float64(x) - mean)) / np.sqrt(variance + epsilon)
    scaled = sizes if weight is None else sizes * _sizes(weight)
    # These are not the terms that are added, so their size must not excuse an overflow.
    return x.shape[-1], np.minimum(scaled, np.finfo(np.float16).max)
