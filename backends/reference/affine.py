"""Affine quantization in ONNX's convention."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.formats import AFFINE_DEQUANTIZE_CODES, FLOATS, INTEGER_FORMATS, working_dtype
from ...ops.layout import block_edges
from ...registry import Array, DType
from .conversion import decode, decode_with_scale, encode, zero_nans
from .declaration import kernel
from .dequantize import dequantize
from .pieces import map_pieces, per_channel, spread


def _broadcastable(x: Array, values: Array, axis: int | None, block_size: int) -> Array:
    """Shape scales or zero points to broadcast against `x`."""
    if axis is None or block_size == 0 or values.size == 1:
        return per_channel(values, axis, x.ndim)
    return spread(values, block_edges(x.shape[axis], block_size), axis)


@kernel(ops.quantize_affine, FLOATS)
def quantize_affine(
    x: Array,
    scale: Array,
    zero_point: Array | None,
    *,
    axis: int | None,
    block_size: int,
    dtype: DType,
    saturate: bool,
) -> Array:
    working = working_dtype(x.dtype)

    def quantize(x: Array, scale: Array, zero_point: Array | None) -> Array:
        x, scale = decode_with_scale(x, scale)
        steps = np.where((x == 0) & (scale == 0), 0, x / scale)
        if dtype in INTEGER_FORMATS:
            steps = np.rint(zero_nans(steps))
        if zero_point is not None:
            steps = steps + decode(zero_point, working)
        return encode(steps, dtype, saturate=saturate)

    if zero_point is not None:
        zero_point = _broadcastable(x, zero_point, axis, block_size)
    return map_pieces(quantize, dtype, x, _broadcastable(x, scale, axis, block_size), zero_point)


@kernel(ops.dequantize_affine, AFFINE_DEQUANTIZE_CODES)
def dequantize_affine(
    x: Array,
    scale: Array,
    zero_point: Array | None,
    *,
    axis: int | None,
    block_size: int,
    dtype: DType,
) -> Array:
    if zero_point is not None:
        zero_point = _broadcastable(x, zero_point, axis, block_size)
    return dequantize(x, _broadcastable(x, scale, axis, block_size), dtype, zero_point=zero_point)
