"""Dynamic quantization in rectangular blocks, in CANN's convention."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

import numpy as np

from ...registry import DType, Placement, Spec, Tensor, define_op, dtype_name
from ..arguments import (
    as_dst_type,
    as_dtype_among,
    as_integer,
    as_real,
    as_round_mode,
    inferred,
    require_dtype,
    require_shape,
)
from ..caching import cache_attribute_checks
from ..formats import BLOCK_CODES, BLOCK_INPUTS, FLOAT32, HIFLOAT8, INTEGERS, largest
from ..layout import Shape, block_scale_shape
from ..values import Check, group_list_check


class Quantized(NamedTuple):
    """Codes, and one scale for each block of them."""

    y: Tensor
    scale: Tensor


def _infer_blocks(
    name: str, matrix: Spec, group_list: Spec | None, row_size: Any, col_size: Any, list_type: Any
) -> tuple[Shape, dict[str, Check], dict[str, int]]:
    """The shape of the scales, the check of the group list, and the canonical attributes."""
    if matrix.ndim not in (2, 3):
        raise ValueError(f"{name} must have shape [M, N] or [B, M, N], not {matrix.shape}")
    row_size = as_integer("row_block_size", row_size, 1)
    col_size = as_integer("col_block_size", col_size, 1)
    list_type = as_integer("group_list_type", list_type, 0, 1)
    sizes = {"row_block_size": row_size, "col_block_size": col_size}
    if group_list is None:
        return block_scale_shape(matrix.shape, row_size, col_size), {}, sizes
    if group_list.ndim != 1 or group_list.size == 0:
        raise ValueError(f"group_list must list one or more groups, not shape {group_list.shape}")
    require_dtype("group_list", group_list, INTEGERS)
    return (
        block_scale_shape(matrix.shape, row_size, col_size, group_list.size),
        {"group_list": group_list_check(matrix.shape[-2], list_type)},
        {**sizes, "group_list_type": list_type},
    )


def _as_dst_type_max(value: Any, dst_type: DType) -> float:
    """The attribute as a float32 value, which is 0 if it means the largest HiF8 value."""
    most = largest(HIFLOAT8)
    peak = as_real("dst_type_max", value, 0, most)
    if peak == 0:
        return 0.0
    if dst_type != HIFLOAT8:
        raise ValueError(f"dst_type_max needs dst_type hifloat8, not {dtype_name(dst_type)}")
    peak = float(np.float32(peak))
    if peak == 0:
        raise ValueError(f"dst_type_max {value} is too small for float32")
    return 0.0 if peak == most else peak


@cache_attribute_checks
def _encoding(dst_type: Any, dst_type_max: Any, min_scale: Any, round_mode: Any) -> dict[str, Any]:
    """The canonical attributes that decide the values of the codes and scales."""
    dst_type = as_dst_type(dst_type, BLOCK_CODES)
    min_scale = as_real("min_scale", min_scale, 0, largest(FLOAT32))
    return {
        "dst_type": dst_type,
        "dst_type_max": _as_dst_type_max(dst_type_max, dst_type),
        "min_scale": float(np.float32(min_scale)),
        "round_mode": as_round_mode(round_mode, dst_type),
    }


@define_op
def dynamic_block_quant(
    x: Tensor,
    *,
    dst_type: Any = "float8_e5m2",
    row_block_size: int = 1,
    col_block_size: int = 128,
    min_scale: float = 0.0,
    round_mode: str | None = None,
    dst_type_max: float = 0.0,
    **_: Unpack[Placement],
) -> Quantized:
    """Quantize each block of a matrix by its own scale, `max|block| / MAX` of the codes' dtype.

    A block of zeros gets scale 0 and codes 0. NaN or infinity makes its block's scale NaN or
    infinite, so the fault still shows after `block_dequant`.

    Args:
        x: float16, bfloat16 or float32, of shape [M, N] or [B, M, N].
        dst_type: float8_e5m2, float8_e4m3fn, hifloat8 or int8, or CANN's code for one of them
            (35, 36, 34, 2).
        row_block_size: The height of a block. Blocks at the edges are shorter.
        col_block_size: The width of a block.
        min_scale: Despite its name, which is CANN's, this caps the scale, at `1 / min_scale`,
            and larger values saturate. It is a floor on the multiplier. 0 sets no cap.
        round_mode: "rint"; for hifloat8, "round" (its default) or "hybrid".
        dst_type_max: For hifloat8, the value up to 32768 that a block's largest magnitude maps
            to. 0 means 32768, where HiF8 has one mantissa bit. It has three below 16, so 15
            gives about a quarter of the error on Gaussian data.

    Returns:
        `(y, scale)`: `x / scale` saturated to `dst_type`, and float32 scales of shape
        [..., ceil(M / row_block_size), ceil(N / col_block_size)].
    """
    require_dtype("x", x, BLOCK_INPUTS)
    encoding = _encoding(dst_type, dst_type_max, min_scale, round_mode)
    shape, checks, blocks = _infer_blocks("x", x, None, row_block_size, col_block_size, 0)
    outputs = Quantized(Spec(x.shape, encoding["dst_type"]), Spec(shape, FLOAT32))
    return inferred(outputs, checks, **encoding, **blocks)


@define_op
def grouped_dynamic_block_quant(
    x: Tensor,
    group_list: Tensor,
    *,
    dst_type: Any = "float8_e5m2",
    row_block_size: int = 1,
    col_block_size: int = 128,
    min_scale: float = 0.0,
    round_mode: str | None = None,
    group_list_type: int = 0,
    dst_type_max: float = 0.0,
    **_: Unpack[Placement],
) -> Quantized:
    """`dynamic_block_quant` with blocks that restart in each group of rows, as experts need.

    Args:
        x: float16, bfloat16 or float32, of shape [M, N] or [B, M, N]. Batches share the groups.
        group_list: G integers that divide all M rows into groups, which may be empty.
        min_scale: Despite its name, a cap on the scale, at `1 / min_scale`. 0 sets none.
        group_list_type: 0 if the list holds cumulative end rows, 1 if it holds counts.

    The other arguments are those of `dynamic_block_quant`.

    Returns:
        `(y, scale)`. The scale has `M // row_block_size + G` rows. Those of group g, which
        starts at row a, begin at `a // row_block_size + g`, and unused rows hold 1.0.
    """
    require_dtype("x", x, BLOCK_INPUTS)
    encoding = _encoding(dst_type, dst_type_max, min_scale, round_mode)
    shape, checks, blocks = _infer_blocks(
        "x", x, group_list, row_block_size, col_block_size, group_list_type
    )
    outputs = Quantized(Spec(x.shape, encoding["dst_type"]), Spec(shape, FLOAT32))
    return inferred(outputs, checks, **encoding, **blocks)


def _scale_literals(name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]) -> DType | None:
    return FLOAT32 if name == "scale" else None


@define_op(literals=_scale_literals)
def block_dequant(
    y: Tensor,
    scale: Tensor,
    group_list: Tensor | None = None,
    *,
    row_block_size: int,
    col_block_size: int,
    group_list_type: int = 0,
    dtype: Any = "float32",
    **_: Unpack[Placement],
) -> Tensor:
    """Undo block quantization: each code times the scale of its block.

    Finite codes and scales give finite results, which saturate at the ends of `dtype`.

    Args:
        y: float8_e5m2, float8_e4m3fn, hifloat8 or int8 codes, of shape [M, N] or [B, M, N].
        scale: The scales that came with them, in any float dtype of 16 bits or more.
        group_list: The list given to `grouped_dynamic_block_quant`, if the rows were grouped.
        row_block_size: As when quantizing. It is required, as is `col_block_size`, because the
            scale's shape does not determine them.
        dtype: float16, bfloat16, float32 or float64.
    """
    require_dtype("y", y, BLOCK_CODES)
    require_dtype("scale", scale)
    shape, checks, blocks = _infer_blocks(
        "y", y, group_list, row_block_size, col_block_size, group_list_type
    )
    grouping = "no group_list" if group_list is None else f"{group_list.size} groups"
    reason = (
        f"for y of shape {y.shape} with row_block_size={row_block_size}, "
        f"col_block_size={col_block_size} and {grouping}"
    )
    require_shape("scale", scale, shape, reason)
    dtype = as_dtype_among("dtype", dtype)
    return inferred(Spec(y.shape, dtype), checks, dtype=dtype, **{"group_list_type": 0, **blocks})
