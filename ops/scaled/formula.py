"""`scaled_matmul` in float64, and how far from that a kernel may be."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...registry import Array, DType, Spec, register_error_bound
from ..error_bounds import as_float64, dot_error, least_normal, with_rounding
from ..formats import FLOAT32, FLOAT_FORMATS, UINT8
from ..layout import block_scale_shape, group_edges
from ..tables import code_values
from . import scaled_matmul
from .codes import codes_per_byte, scale_dtype, unsigned_offset, x_block

# The weights are decoded so many at a time.
_PIECE = 1 << 18
# Each term is rounded by the scales of both sides and by the tensor scale, and the bias is added.
_FURTHER_ROUNDINGS = 4


class Piece(NamedTuple):
    """A part of the result, which is `x @ (codes * steps).T * factor + bias`."""

    place: tuple[slice, slice]
    x: Array
    codes: Array
    steps: Array
    factor: float
    bias: Array | float


def scaled_matmul_formula(x: Array, w: Array, *others: Any, **attrs: Any) -> Array:
    """The result in float64. It takes what a kernel takes."""
    result = _empty_result(x, w)
    for each in _pieces(x, w, *others, **attrs):
        result[each.place] = each.x @ (each.codes * each.steps).T * each.factor + each.bias
    return result.reshape(*x.shape[:-1], w.shape[-2])


@register_error_bound(scaled_matmul)
@np.errstate(all="ignore")
def _error_bound(x: Array, w: Array, *others: Any, **attrs: Any) -> Array:
    error, terms = _empty_result(x, w), x.shape[-1] + _FURTHER_ROUNDINGS
    for each in _pieces(x, w, *others, **attrs):
        sizes, weights = np.abs(each.x), np.abs(each.codes * each.steps)
        magnitudes = sizes @ weights.T * abs(each.factor) + np.abs(each.bias)
        # Either factor, or a product before it is scaled, may be flushed to zero.
        flushed = sizes.sum(1, keepdims=True) + (weights + np.abs(each.steps) + 1).sum(1)
        flushed *= least_normal(FLOAT32) * abs(each.factor)
        error[each.place] = dot_error(magnitudes, terms, FLOAT32) + flushed
    exact = scaled_matmul_formula(x, w, *others, **attrs)
    return with_rounding(error.reshape(exact.shape), exact, attrs["dtype"])


def _empty_result(x: Array, w: Array) -> Array:
    return np.empty((math.prod(x.shape[:-1]), w.shape[-2]))


def _pieces(
    x: Array,
    w: Array,
    w_scale: Array,
    tensor_scale: Array | None,
    zero_point: Array | None,
    bias: Array | None,
    x_scale: Array | None,
    group_list: Array | None,
    *,
    block_size: tuple[int, int],
    code_dtype: DType,
    group_list_type: int,
    **_: Any,
) -> Iterator[Piece]:
    left, (outputs, depth) = _left_side(x, x_scale, block_size[1]), (w.shape[-2], x.shape[-1])
    edges = [0, len(left)] if group_list is None else group_edges(group_list, group_list_type)
    groups, height = len(edges) - 1, max(_PIECE // max(depth, 1), 1)
    w = w.reshape(groups, *w.shape[-2:])
    scales = w_scale.reshape(block_scale_shape((groups, outputs, depth), *block_size))
    if zero_point is not None:
        zero_point = zero_point.reshape(scales.shape if zero_point.size != 1 else ())
        zero_point = np.broadcast_to(zero_point, scales.shape)
    factors = np.broadcast_to(1 if tensor_scale is None else tensor_scale.ravel(), groups)
    for group, (start, stop) in enumerate(pairwise(edges)):
        for first in range(0, outputs if stop > start else 0, height):
            rows = slice(first, min(first + height, outputs))
            blocks = np.ix_(np.r_[rows] // block_size[0], np.arange(depth) // block_size[1])
            codes = _code_values(w[group, rows], code_dtype)
            yield Piece(
                (slice(start, stop), rows),
                left[start:stop],
                codes if zero_point is None else codes - as_float64(zero_point[group][blocks]),
                _scale_values(scales[group][blocks]),
                float(factors[group]),
                0.0 if bias is None else as_float64(bias.reshape(groups, outputs)[group, rows]),
            )


def _left_side(x: Array, x_scale: Array | None, columns: int) -> Array:
    values = as_float64(x)
    if x_scale is not None:
        size = x_block(Spec(x.shape, x.dtype), Spec(x_scale.shape, x_scale.dtype), columns)
        steps = _scale_values(x_scale.ravel() if x_scale.size == 1 else x_scale)
        values = values * steps[..., np.arange(x.shape[-1]) // size]
    return values.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _scale_values(stored: Array) -> Array:
    return as_float64(stored.view(scale_dtype(stored.dtype)))


def _code_values(stored: Array, codes: DType) -> Array:
    dtype, offset = unsigned_offset(stored.dtype, codes)
    bits = np.ascontiguousarray(stored).view(UINT8)
    if codes_per_byte(stored.dtype, codes) == 2:
        bits = np.stack([bits & 15, bits >> 4], -1).reshape(len(bits), 2 * bits.shape[1])
    values = code_values(dtype)[bits] if dtype in FLOAT_FORMATS else bits.view(dtype)
    return as_float64(values) - offset
