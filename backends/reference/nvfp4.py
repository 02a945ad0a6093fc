"""NVFP4 quantization."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.formats import (
    BLOCK_INPUTS,
    E2M1,
    E4M3FN,
    NVFP4_BLOCK_SIZE,
    NVFP4_CODES,
    NVFP4_MAX,
    NVFP4_MIN_BLOCK_SCALE,
    NVFP4_MIN_TENSOR_SCALE,
    largest,
)
from ...ops.layout import block_edges
from ...registry import Array, DType
from .conversion import decode, encode, pack_nibbles, unpack_nibbles, zero_nans
from .declaration import kernel
from .dequantize import dequantize
from .pieces import block_maxima, finite_part, largest_magnitude, map_pieces, spread


def _default_tensor_scale(x: Array) -> Array:
    amax = decode(largest_magnitude(finite_part(x), None))
    return np.maximum(amax / NVFP4_MAX, NVFP4_MIN_TENSOR_SCALE)


@kernel(ops.nvfp4_quant, BLOCK_INPUTS)
def nvfp4_quant(
    x: Array, tensor_scale: Array | None, *, packed: bool
) -> tuple[Array, Array, Array]:
    overall = _default_tensor_scale(x) if tensor_scale is None else decode(tensor_scale).reshape(())
    edges = block_edges(x.shape[-1], NVFP4_BLOCK_SIZE)
    amax = block_maxima(x, edges, -1)
    wanted = np.maximum((amax / largest(E2M1)) / overall, NVFP4_MIN_BLOCK_SCALE)
    scale = encode(np.where(np.isfinite(amax), wanted, np.nan), E4M3FN)
    y = map_pieces(
        lambda x, scale: encode(zero_nans(decode(x) * ((1 / overall) / decode(scale))), E2M1),
        E2M1,
        x,
        spread(scale, edges, -1),
    )
    return pack_nibbles(y) if packed else y, scale, np.array(overall)


@kernel(ops.nvfp4_dequant, NVFP4_CODES)
def nvfp4_dequant(
    y: Array, scale: Array, tensor_scale: Array, *, packed: bool, dtype: DType
) -> Array:
    codes = unpack_nibbles(y, E2M1) if packed else y
    scales = spread(scale, block_edges(codes.shape[-1], NVFP4_BLOCK_SIZE), -1)
    return dequantize(codes, scales, dtype, tensor_scale=decode(tensor_scale).item())
