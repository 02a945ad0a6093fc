"""Helpers that apply a formula to a large tensor in pieces, and find the maxima of its blocks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.formats import FLOAT_FORMATS, bits_dtype
from ...ops.layout import Indices, with_length
from ...registry import Array, DType
from .conversion import decode

_PIECE_SIZE = 1 << 14


def map_pieces(formula: Callable[..., Array], dtype: DType, *operands: Array | None) -> Array:
    """`formula(*operands)` for an elementwise formula, whose temporaries then stay small.

    The operands broadcast together. The formula gets 1-d pieces of them, and None for None.
    """
    arrays = [operand for operand in operands if operand is not None]
    result = np.empty(np.broadcast(*arrays).shape, dtype)
    flags: Any = ["buffered", "external_loop", "zerosize_ok"]
    access: Any = [["writeonly"]] + [["readonly"]] * len(arrays)
    with np.nditer([result, *arrays], flags, access, buffersize=_PIECE_SIZE) as pieces:
        for target, *sources in pieces:
            given = iter(sources)
            target[...] = formula(*(None if each is None else next(given) for each in operands))
    return result


def per_channel(values: Array, axis: int | None, ndim: int) -> Array:
    """Shape one value, or one for each index of `axis`, to broadcast against `ndim` dimensions."""
    if axis is None or values.size == 1:
        return values.reshape(())
    return values.reshape(with_length((1,) * ndim, axis, values.size))


def spread(values: Array, edges: Indices, axis: int) -> Array:
    """Repeat each block's value for every element of the block."""
    return np.repeat(values, np.diff(edges), axis)


def magnitude_bits(x: Array) -> Array:
    """The bits of |x|. As integers they sort as the magnitudes do, with NaN above infinity."""
    below_sign = (1 << (FLOAT_FORMATS[x.dtype].bits - 1)) - 1
    return np.asarray(x.view(bits_dtype(x.dtype)) & below_sign)


def largest_magnitude(x: Array, axes: tuple[int, ...] | None, keepdims: bool = False) -> Array:
    """max|x| along the axes, in x's dtype: NaN if any element is, and 0 for none."""
    return np.asarray(magnitude_bits(x).max(axes, keepdims=keepdims, initial=0)).view(x.dtype)


def block_maxima(x: Array, edges: Indices, axis: int) -> Array:
    """max|x| of each block along an axis, in float32: NaN if any element is."""
    return decode(np.maximum.reduceat(magnitude_bits(x), edges[:-1], axis).view(x.dtype))


def finite_part(x: Array) -> Array:
    """`x` with 0 in place of NaN and infinity."""
    return np.where(np.isfinite(x), x, np.zeros((), x.dtype))
