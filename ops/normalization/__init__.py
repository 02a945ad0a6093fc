"""The norms of a model's layers. Each takes floats, and its result has x's dtype.

A weight, a bias or a statistic has x's dtype, or float32 beside a 16-bit `x`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from ...registry import Array, DType, Placement, Spec, Tensor, define_op, register_decomposition
from ..arguments import as_real, inferred, require_dtype, require_rank, require_shape
from ..elementwise.conversion import in_dtype, widened
from ..elementwise.table import add, multiply, rsqrt, subtract
from ..error_bounds import dot_error, epsilon_of, least_normal, register_formula
from ..formats import FLOAT32, largest, working_dtype
from ..reductions.statistics import mean_and_variance, mean_of, reduce_mean


def _wide_literals(name: str, known: Mapping[str, Spec], attrs: Any) -> DType | None:
    return None if name == "x" else working_dtype(known["x"].dtype)


def _infer(x: Spec, axis: int, epsilon: Any, **vectors: Spec | None) -> Spec:
    """Check a norm whose other tensors have one element for each place along an axis of `x`."""
    require_dtype("x", x)
    require_rank("x", x, 1 if axis < 0 else 2)
    allowed = (x.dtype, FLOAT32) if x.dtype.itemsize == 2 else (x.dtype,)
    reason = "as long as x's last axis" if axis < 0 else "as long as x's axis 1"
    for name, vector in vectors.items():
        if vector is not None:
            require_dtype(name, vector, allowed)
            require_shape(name, vector, (x.shape[axis],), reason)
    return inferred(x, epsilon=as_real("epsilon", epsilon, 0, largest(FLOAT32)))


@define_op(literals=_wide_literals)
def rms_norm(
    x: Tensor, weight: Tensor | None = None, *, epsilon: float = 1e-6, **_: Unpack[Placement]
) -> Tensor:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, with the mean over the last axis."""
    return _infer(x, -1, epsilon, weight=weight)


@define_op(literals=_wide_literals)
def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    **_: Unpack[Placement],
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, with the last axis's `moments`."""
    return _infer(x, -1, epsilon, weight=weight, bias=bias)


@define_op(literals=_wide_literals)
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    **_: Unpack[Placement],
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, for the channels along axis 1.

    The other tensors have one element for each channel. In training, pass the batch's `moments`.
    """
    return _infer(x, 1, epsilon, mean=mean, variance=variance, weight=weight, bias=bias)


def _per_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    """The vectors, shaped to broadcast along axis 1 of `x`."""
    shape = (x.shape[1], *[1] * (x.ndim - 2))
    return [None if vector is None else vector.reshape(shape) for vector in vectors]


# Decompositions


def _scale_and_shift(wide: Tensor, weight: Tensor, bias: Tensor, dtype: DType) -> Tensor:
    if weight is not None:
        wide = multiply(wide, widened(weight))
    if bias is not None:
        wide = add(wide, widened(bias))
    return in_dtype(wide, dtype)


def _over_root_mean_square(wide: Tensor, epsilon: float) -> Tensor:
    mean_square = reduce_mean(multiply(wide, wide), axis=-1, keepdims=True)
    return multiply(wide, rsqrt(add(mean_square, epsilon)))


@register_decomposition(rms_norm)
def _rms_norm_in_steps(x: Tensor, weight: Tensor, *, epsilon: float) -> Tensor:
    return _scale_and_shift(_over_root_mean_square(widened(x), epsilon), weight, None, x.dtype)


@register_decomposition(layer_norm)
def _layer_norm_in_steps(x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    wide = widened(x)
    centred = subtract(wide, reduce_mean(wide, axis=-1, keepdims=True))
    return _scale_and_shift(_over_root_mean_square(centred, epsilon), weight, bias, x.dtype)


@register_decomposition(batch_norm)
def _batch_norm_in_steps(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float
) -> Tensor:
    mean, variance, weight, bias = _per_channel(x, mean, variance, weight, bias)
    scale = rsqrt(add(widened(variance), epsilon))
    if weight is not None:
        scale = multiply(scale, widened(weight))
    return _scale_and_shift(subtract(widened(x), widened(mean)), scale, bias, x.dtype)


# Formulas and their errors


def _affine(x: Any, weight: Array | None, bias: Array | None) -> Array:
    scaled = x if weight is None else x * weight
    return np.asarray(scaled if bias is None else scaled + bias)


def _affine_magnitudes(x: Any, weight: Array | None, bias: Array | None) -> Array:
    return _affine(x, *(None if each is None else np.abs(each) for each in (weight, bias)))


def _rms_norm(x: Array, weight: Array | None, *, epsilon: float) -> Array:
    return _affine(x / np.sqrt(mean_of(x * x, (x.ndim - 1,)) + epsilon), weight, None)


def _rms_norm_error(dtype: DType, exact: Array, x: Array, weight: Any, *, epsilon: float) -> Any:
    # The root halves the relative error of the sum.
    return dot_error(np.abs(exact), x.shape[-1] / 4, dtype) + 8 * epsilon_of(dtype) * np.abs(exact)


def _layer_norm(x: Array, weight: Array | None, bias: Array | None, *, epsilon: float) -> Array:
    mean, variance = mean_and_variance(x, (x.ndim - 1,))
    return _affine((x - mean) / np.sqrt(variance + epsilon), weight, bias)


def _layer_norm_error(
    dtype: DType, exact: Array, x: Array, weight: Any, bias: Any, *, epsilon: float
) -> Any:
    last = (x.ndim - 1,)
    mean, variance = mean_and_variance(x, last)
    deviation = np.sqrt(variance + epsilon)
    # The mean's error grows with the elements. It shifts the result, and spoils the variance.
    offset = mean_of(np.abs(x), last) / deviation
    magnitudes = offset + np.abs(x - mean) / deviation * (1 + offset)
    relative = (8 + math.sqrt(x.shape[-1])) * epsilon_of(dtype)
    return relative * _affine_magnitudes(magnitudes, weight, bias) + least_normal(dtype)


def _batch_norm(x: Array, *vectors: Array | None, epsilon: float) -> Array:
    mean, variance, weight, bias = _per_channel(x, *vectors)
    return _affine((x - mean) / np.sqrt(variance + epsilon), weight, bias)


def _batch_norm_error(dtype: DType, exact: Array, x: Array, *vectors: Any, epsilon: float) -> Any:
    mean, variance, weight, bias = _per_channel(x, *vectors)
    # A kernel may fold the mean into the bias, and so scale x and the mean apart.
    magnitudes = (np.abs(x) + np.abs(mean)) / np.sqrt(variance + epsilon)
    relative = 8 * epsilon_of(dtype)
    return relative * _affine_magnitudes(magnitudes, weight, bias) + least_normal(dtype)


register_formula(rms_norm, _rms_norm, _rms_norm_error)
register_formula(layer_norm, _layer_norm, _layer_norm_error)
register_formula(batch_norm, _batch_norm, _batch_norm_error)
