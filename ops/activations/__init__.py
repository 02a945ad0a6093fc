"""`gelu` and the softmaxes. The activations that have no attribute are in the elementwise table."""

from __future__ import annotations

import math
from typing import Unpack

import numpy as np

from ...registry import Array, DType, Placement, Spec, Tensor, define_op, register_decomposition
from ..arguments import as_flag, as_single_axis, inferred, require_dtype
from ..elementwise import functions
from ..elementwise.conversion import in_dtype, widened
from ..elementwise.table import add, divide, erf, exp, log, multiply, subtract, tanh
from ..error_bounds import dot_error, epsilon_of, least_normal, register_formula, ulp
from ..movement import assign
from ..reductions import reduce_max, reduce_sum

_TANH_SLOPE = math.sqrt(2 / math.pi)
_TANH_CUBIC = 0.044715


@define_op
def gelu(x: Tensor, *, approximate: bool = False, **_: Unpack[Placement]) -> Tensor:
    """`x / 2 * (1 + erf(x / sqrt(2)))` for floats.

    With `approximate`, `tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))` stands in for the `erf`.
    """
    require_dtype("x", x)
    return inferred(x, approximate=as_flag("approximate", approximate))


def _gelu(x: Array, *, approximate: bool) -> Array:
    if approximate:
        return np.asarray(x / 2 * (1 + np.tanh(_TANH_SLOPE * (x + _TANH_CUBIC * x * x * x))))
    return np.asarray(x / 2 * (1 + functions.erf(x / math.sqrt(2))))


def _gelu_error(dtype: DType, exact: Array, x: Array, *, approximate: bool) -> Array:
    # For a negative x the two terms cancel, so the error follows x and not the result.
    return np.asarray(4 * epsilon_of(dtype) * np.abs(x) + least_normal(dtype))


register_formula(gelu, _gelu, _gelu_error)


@register_decomposition(gelu)
def _gelu_in_steps(x: Tensor, *, approximate: bool) -> Tensor:
    wide = widened(x)
    if approximate:
        slope = add(multiply(multiply(wide, wide), _TANH_SLOPE * _TANH_CUBIC), _TANH_SLOPE)
        curve = tanh(multiply(wide, slope))
    else:
        curve = erf(multiply(wide, math.sqrt(0.5)))
    return in_dtype(multiply(multiply(wide, 0.5), add(curve, 1)), x.dtype)


def _infer_along(x: Spec, axis: int) -> Spec:
    require_dtype("x", x)
    return inferred(x, axis=as_single_axis(axis, x))


@define_op
def softmax(x: Tensor, *, axis: int = -1, **_: Unpack[Placement]) -> Tensor:
    """`exp(x) / sum(exp(x))` along an axis, for floats.

    An element of -inf gives 0. A row is all NaN if it holds NaN or +inf, or nothing but -inf.
    """
    return _infer_along(x, axis)


@define_op
def log_softmax(x: Tensor, *, axis: int = -1, **_: Unpack[Placement]) -> Tensor:
    """The logarithm of `softmax`, which stays accurate where that underflows."""
    return _infer_along(x, axis)


def _below_greatest(x: Array, axis: int) -> Array:
    return np.asarray(x - x.max(axis, keepdims=True, initial=-np.inf))


def softmax_formula(x: Array, *, axis: int) -> Array:
    """`softmax` of a float64 array."""
    powers = np.exp(_below_greatest(x, axis))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _log_softmax(x: Array, *, axis: int) -> Array:
    shifted = _below_greatest(x, axis)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def softmax_relative_error(dtype: DType, x: Array, axis: int) -> Array:
    """The error that comes from subtracting the greatest element, from `exp` and from the sum."""
    distance = np.nan_to_num(-_below_greatest(x, axis), posinf=0)
    terms = x.shape[axis] if x.ndim else 1
    return np.asarray(epsilon_of(dtype) * (distance + 8) + dot_error(1, terms, dtype))


def _softmax_error(dtype: DType, exact: Array, x: Array, *, axis: int) -> Array:
    return np.asarray(exact * softmax_relative_error(dtype, x, axis) + least_normal(dtype))


def _log_softmax_error(dtype: DType, exact: Array, x: Array, *, axis: int) -> Array:
    # PyTorch rounds the sum, and then its logarithm, to x's dtype.
    logarithm = -exact.max(axis, keepdims=True, initial=-np.inf)
    return np.asarray(softmax_relative_error(dtype, x, axis) + ulp(1, dtype) * (1 + logarithm) / 2)


register_formula(softmax, softmax_formula, _softmax_error)
register_formula(log_softmax, _log_softmax, _log_softmax_error)


def _shifted(x: Tensor, axis: int) -> Tensor:
    wide = widened(x)
    return subtract(wide, reduce_max(wide, axis=axis, keepdims=True))


@register_decomposition(softmax)
def _softmax_in_steps(x: Tensor, *, axis: int) -> Tensor:
    if x.size == 0:
        return assign(x)
    powers = exp(_shifted(x, axis))
    return in_dtype(divide(powers, reduce_sum(powers, axis=axis, keepdims=True)), x.dtype)


@register_decomposition(log_softmax)
def _log_softmax_in_steps(x: Tensor, *, axis: int) -> Tensor:
    if x.size == 0:
        return assign(x)
    shifted = _shifted(x, axis)
    total = reduce_sum(exp(shifted), axis=axis, keepdims=True)
    return in_dtype(subtract(shifted, log(total)), x.dtype)
