"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any, Unpack

import numpy as np

from ...registry import Array, DType, Placement, Spec, Tensor, define_op, register_decomposition
from ..activations import softmax, softmax_formula, softmax_relative_error
from ..arguments import (
    as_flag,
    as_real,
    broadcast_together,
    inferred,
    require_dtype,
    require_rank,
    require_same_dtype,
    require_shape,
)
from ..elementwise.conversion import in_dtype, widened
from ..elementwise.selection import where
from ..elementwise.table import add, equal, less_than, multiply
from ..error_bounds import epsilon_of, least_normal, product_error, register_formula, ulp
from ..formats import BOOL, FLOAT32, FLOAT_FORMATS, largest
from ..layout import Shape
from ..movement.filling import arange, full
from ..reductions import reduce_max
from . import matmul


@define_op
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """`softmax(query @ key.T * scale + mask) @ value` for each head, for floats of one dtype.

    Args:
        query: Of shape [..., heads, L, E].
        key: Of shape [..., key_heads, S, E]. Each of its heads serves `heads // key_heads`
            neighbouring heads of the query.
        value: Of shape [..., key_heads, S, V]. The result has shape [..., heads, L, V].
        mask: It broadcasts to [..., heads, L, S]. A bool mask is true where a key may be seen.
            One of the query's dtype or of float32 is added. A row that sees no key gives zeros.
        scale: By default `1 / sqrt(E)`.
        causal: Query `i` sees only the keys up to `i`, as in PyTorch.
    """
    require_dtype("query", query)
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        require_same_dtype(name, tensor, "query", query)
        require_rank(name, tensor, 3)
    *batch, heads, _rows, depth = query.shape
    key_heads, length = key.shape[-3:-1]
    require_shape("key", key, (*batch, key_heads, length, depth), "to match query")
    require_shape("value", value, (*key.shape[:-1], value.shape[-1]), "to match key")
    if key_heads == 0 or heads % key_heads:
        raise ValueError(f"query has {heads} heads, which key's {key_heads} heads cannot share")
    if mask is not None:
        require_dtype("mask", mask, tuple(dict.fromkeys((BOOL, query.dtype, FLOAT32))))
        scores = (*query.shape[:-1], length)
        if broadcast_together(scores, mask.shape) != scores:
            raise ValueError(f"mask of shape {mask.shape} does not broadcast to {scores}")
    if scale is None:
        scale = 1 / math.sqrt(max(depth, 1))
    return inferred(
        Spec((*query.shape[:-1], value.shape[-1]), query.dtype),
        scale=as_real("scale", scale, -largest(FLOAT32), largest(FLOAT32)),
        causal=as_flag("causal", causal),
    )


def _grouped(x: Tensor, key: Tensor) -> Tensor:
    """A tensor with the query's heads, with the rows of those that share a key head joined."""
    heads, rows, width = x.shape[-3:]
    return x.reshape((*key.shape[:-2], heads // key.shape[-3] * rows, width))


def _ungrouped_shape(query: Tensor, width: int) -> Shape:
    return (*query.shape[:-1], width)


@register_decomposition(attention)
def _attention_in_steps(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, *, scale: float, causal: bool
) -> Tensor:
    rows, length = query.shape[-2], key.shape[-2]
    shape = _ungrouped_shape(query, value.shape[-1])
    if length == 0:
        return full(shape=shape, value=0, dtype=query.dtype)
    products = matmul(_grouped(widened(query), key), widened(key), transpose_y=True)
    scores = multiply(products, scale).reshape(_ungrouped_shape(query, length))
    if mask is not None and mask.dtype == BOOL:
        scores = where(mask, scores, -math.inf)
    elif mask is not None:
        scores = add(scores, in_dtype(mask, scores.dtype))
    if causal:
        is_later = less_than(arange(count=rows).reshape((rows, 1)), arange(count=length))
        scores = where(is_later, -math.inf, scores)
    weights = softmax(scores)
    if mask is not None:
        weights = where(equal(reduce_max(scores, axis=-1, keepdims=True), -math.inf), 0, weights)
    return in_dtype(matmul(_grouped(weights, key), widened(value)), query.dtype).reshape(shape)


def _product(x: Array, y: Array) -> Array:
    """`x @ y`, where x has the query's heads and y has the key's."""
    return np.asarray(_grouped(x, y) @ y).reshape(_ungrouped_shape(x, y.shape[-1]))


def _scores(query: Array, key: Array, mask: Array | None, scale: float, causal: bool) -> Array:
    scores = _product(query, key.mT) * scale
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == BOOL else scores + mask
    return (
        np.where(np.tri(scores.shape[-2], scores.shape[-1], dtype=BOOL), scores, -np.inf)
        if causal
        else scores
    )


def _weights(scores: Array, mask: Array | None) -> Array:
    sees_no_key = (scores == -np.inf).all(-1, keepdims=True) & (mask is not None)
    return np.where(sees_no_key, 0, softmax_formula(scores, axis=-1))


def _attention(
    query: Array, key: Array, value: Array, mask: Array | None, *, scale: float, causal: bool
) -> Array:
    return _product(_weights(_scores(query, key, mask, scale, causal), mask), value)


def _attention_error(
    dtype: DType, exact: Array, *tensors: Any, scale: float, causal: bool
) -> Array:
    query, key, value, mask = tensors
    scores = _scores(query, key, mask, scale, causal)
    weights = _weights(scores, mask)
    shift = product_error(_product, (query, key.mT), query.shape[-1] + 1, dtype) * abs(scale)
    shift += epsilon_of(dtype) * np.abs(scores)
    # An error in a score is a relative error in its weight, and in the sum that divides them all.
    moved = np.where(weights > 0, weights * (shift + softmax_relative_error(dtype, scores, -1)), 0)
    moved += weights * moved.sum(-1, keepdims=True)
    # A kernel may round the weights to the tensors' dtype before the second product.
    moved += weights * ulp(1.0, dtype) + FLOAT_FORMATS[dtype].smallest + least_normal(dtype)
    return np.asarray(_product(moved, np.abs(value)) + key.shape[-2] * least_normal(dtype))


register_formula(attention, _attention, _attention_error)
