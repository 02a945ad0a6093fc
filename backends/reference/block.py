"""Dynamic quantization in rectangular blocks."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...ops.formats import BLOCK_CODES, BLOCK_INPUTS, FLOAT32, largest
from ...ops.layout import block_edges, block_scale_shape, row_blocks
from ...registry import Array, DType
from .conversion import decode, encode, zero_nans
from .declaration import kernel
from .dequantize import dequantize
from .pieces import block_maxima, map_pieces, spread


def _quantize_blocks(
    x: Array,
    rows: Array,
    columns: Array,
    *,
    dst_type: DType,
    dst_type_max: float,
    min_scale: float,
    round_mode: str,
) -> tuple[Array, Array]:
    """The codes and scales of the blocks between the edges `rows` and `columns`."""
    amax = block_maxima(block_maxima(x, columns, -1), rows, -2)
    scale = amax / (dst_type_max or largest(dst_type))
    cap = np.minimum(1 / np.float32(min_scale), largest(FLOAT32))
    scale = np.where(np.isfinite(amax), np.minimum(scale, cap), scale)
    y = map_pieces(
        lambda x, scale: encode(zero_nans(decode(x) / scale), dst_type, round_mode),
        dst_type,
        x,
        spread(spread(scale, rows, -2), columns, -1),
    )
    return y, scale


@kernel(ops.dynamic_block_quant, BLOCK_INPUTS)
def dynamic_block_quant(
    x: Array, *, row_block_size: int, col_block_size: int, **encoding: Any
) -> tuple[Array, Array]:
    rows = block_edges(x.shape[-2], row_block_size)
    columns = block_edges(x.shape[-1], col_block_size)
    return _quantize_blocks(x, rows, columns, **encoding)


@kernel(ops.grouped_dynamic_block_quant, BLOCK_INPUTS)
def grouped_dynamic_block_quant(
    x: Array,
    group_list: Array,
    *,
    row_block_size: int,
    col_block_size: int,
    group_list_type: int,
    **encoding: Any,
) -> tuple[Array, Array]:
    rows = row_blocks(x.shape[-2], row_block_size, group_list, group_list_type)
    columns = block_edges(x.shape[-1], col_block_size)
    y, scale = _quantize_blocks(x, rows.edges, columns, **encoding)
    shape = block_scale_shape(x.shape, row_block_size, col_block_size, group_list.size)
    padded = np.ones(shape, np.float32)
    padded[..., rows.scale_rows, :] = scale
    return y, padded


@kernel(ops.block_dequant, BLOCK_CODES)
def block_dequant(
    y: Array,
    scale: Array,
    group_list: Array | None,
    *,
    row_block_size: int,
    col_block_size: int,
    group_list_type: int,
    dtype: DType,
) -> Array:
    rows = row_blocks(y.shape[-2], row_block_size, group_list, group_list_type)
    columns = block_edges(y.shape[-1], col_block_size)
    row_scales = spread(scale[..., rows.scale_rows, :], rows.edges, -2)
    return dequantize(y, spread(row_scales, columns, -1), dtype)
