"""Microscaling (MX): short blocks of narrow floats that share a power of two."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

import numpy as np

from ...registry import DType, Placement, Spec, Tensor, define_op, register_decomposition
from ..arguments import (
    as_axis,
    as_choice,
    as_dst_type,
    as_dtype_among,
    as_flag,
    as_integer,
    as_number,
    as_real,
    inferred,
    require_dtype,
    require_rank,
    require_shape,
)
from ..block import Quantized
from ..caching import cache_attribute_checks
from ..formats import (
    BLOCK_INPUTS,
    DUAL_LEVEL_BLOCK_SIZE,
    E2M1,
    E8M0,
    FLOAT32,
    MX_BLOCK_SIZE,
    MX_ELEMENTS,
    largest,
)
from ..layout import Shape, blocked_shape
from ..packing import element_shape, stored_codes

SCALE_RULES = ("floor", "ceil", "even", "rceil")
ROUND_MODES = ("rint", "round", "floor")


class DualAxisQuantized(NamedTuple):
    """Codes and scales with blocks along the last axis, and then along the one before it."""

    y1: Tensor
    scale1: Tensor
    y2: Tensor
    scale2: Tensor


class DualLevelQuantized(NamedTuple):
    """FP4 codes, a float32 scale for each 512 of them, and a power of two for each 32."""

    y: Tensor
    level0_scale: Tensor
    level1_scale: Tensor


def _scale_spec(shape: Shape, axis: int, block_size: int = MX_BLOCK_SIZE) -> Spec:
    return Spec(blocked_shape(shape, axis, block_size), E8M0)


def _as_dst_type_max(value: Any, element: DType, scale_rule: str) -> float:
    """The attribute as a float32 value, which is 0 if it means the element's largest value."""
    if as_number("dst_type_max", value) == 0:
        return 0.0
    if scale_rule != "rceil":
        raise ValueError(f"dst_type_max needs scale_rule 'rceil', not {scale_rule!r}")
    most = largest(element)
    limit = float(np.float32(as_real("dst_type_max", value, most, 2 * most)))
    return 0.0 if limit == most else limit


@cache_attribute_checks
def _encoding(dst_type: Any, dst_type_max: Any, scale_rule: Any, round_mode: Any) -> dict[str, Any]:
    """The canonical attributes that decide the values of the codes and scales."""
    element = as_dst_type(dst_type, MX_ELEMENTS)
    scale_rule = as_choice("scale_rule", scale_rule, SCALE_RULES)
    return {
        "dst_type": element,
        "dst_type_max": _as_dst_type_max(dst_type_max, element, scale_rule),
        "scale_rule": scale_rule,
        "round_mode": as_choice("round_mode", round_mode, ROUND_MODES),
    }


@define_op
def dynamic_mx_quant(
    x: Tensor,
    *,
    dst_type: Any = "float4_e2m1fn",
    axis: int = -1,
    block_size: int = 32,
    scale_rule: str = "floor",
    round_mode: str = "rint",
    packed: bool = False,
    dst_type_max: float = 0.0,
    **_: Unpack[Placement],
) -> Quantized:
    """Quantize blocks along an axis, dividing each by its own power of two and saturating.

    A block that holds NaN or infinity gets scale NaN and codes 0.

    Args:
        x: float16, bfloat16 or float32.
        dst_type: float8_e4m3fn, float8_e5m2, float6_e2m3fn, float6_e3m2fn, float4_e2m1fn or
            float4_e1m2.
        axis: The axis that blocks run along.
        block_size: How many elements share a scale. The last block may be short.
        scale_rule: How the block's largest magnitude picks the scale. "floor" (the OCP rule),
            "ceil" and "even" take it down, up, or to the element's precision and then down, to
            a power of two, which maps to the largest power of two of `dst_type`. "rceil" takes
            the least scale at which nothing saturates.
        round_mode: For the elements: "rint" (ties to even), "round" (ties away) or "floor".
        packed: Store float4_e2m1fn codes two to a uint8 along an even last axis, the first in
            the low nibble.
        dst_type_max: With "rceil", take the least scale at which no quotient is above this. It is
            from the largest value of `dst_type`, which 0 stands for, to twice that value.

    Returns:
        `(y, scale)`. The scale is float8_e8m0fnu, in x's shape with `axis` cut to its number of
        blocks.
    """
    require_dtype("x", x, BLOCK_INPUTS)
    encoding = _encoding(dst_type, dst_type_max, scale_rule, round_mode)
    axis = as_axis("axis", axis, x.shape)
    block_size = as_integer("block_size", block_size, 1)
    packed = as_flag("packed", packed)
    y = stored_codes(x, encoding["dst_type"], packed)
    outputs = Quantized(y, _scale_spec(x.shape, axis, block_size))
    return inferred(outputs, axis=axis, block_size=block_size, packed=packed, **encoding)


@define_op
def mx_dequant(
    y: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    block_size: int = 32,
    packed: bool = False,
    dtype: Any = "float32",
    **_: Unpack[Placement],
) -> Tensor:
    """Undo `dynamic_mx_quant`, given the same `axis`, `block_size` and `packed`.

    Each code is multiplied by the float8_e8m0fnu scale of its block. Finite codes and scales give
    finite results, which saturate at the ends of `dtype`: float16, bfloat16, float32 or float64.
    """
    packed = as_flag("packed", packed)
    shape = element_shape(y, MX_ELEMENTS, packed)
    axis = as_axis("axis", axis, shape)
    block_size = as_integer("block_size", block_size, 1)
    require_dtype("scale", scale, (E8M0,))
    reason = f"for block_size {block_size} along axis {axis} of {shape}"
    require_shape("scale", scale, blocked_shape(shape, axis, block_size), reason)
    dtype = as_dtype_among("dtype", dtype)
    return inferred(
        Spec(shape, dtype), axis=axis, block_size=block_size, packed=packed, dtype=dtype
    )


@define_op
def dynamic_mx_quant_with_dual_axis(
    x: Tensor,
    *,
    dst_type: Any = "float4_e2m1fn",
    scale_rule: str = "floor",
    round_mode: str = "rint",
    dst_type_max: float = 0.0,
    **_: Unpack[Placement],
) -> DualAxisQuantized:
    """`dynamic_mx_quant` twice, in blocks of 32: along axis -1, and along axis -2.

    A training step needs both, since its backward pass multiplies by the transpose.

    Returns:
        `(y1, scale1, y2, scale2)`.
    """
    require_dtype("x", x, BLOCK_INPUTS)
    require_rank("x", x, 2)
    encoding = _encoding(dst_type, dst_type_max, scale_rule, round_mode)
    y = Spec(x.shape, encoding["dst_type"])
    outputs = DualAxisQuantized(y, _scale_spec(x.shape, -1), y, _scale_spec(x.shape, -2))
    return inferred(outputs, **encoding)


@register_decomposition(dynamic_mx_quant_with_dual_axis)
def _each_axis(x: Tensor, **encoding: Any) -> DualAxisQuantized:
    across, down = (dynamic_mx_quant(x, axis=axis, **encoding) for axis in (-1, -2))
    return DualAxisQuantized(*across, *down)


@define_op
def dynamic_dual_level_mx_quant(
    x: Tensor, *, round_mode: str = "rint", **_: Unpack[Placement]
) -> DualLevelQuantized:
    """MXFP4 under a second, float32 scale for each 512 elements of the last axis.

    That scale is the largest finite magnitude times 1/6, or 0 where this is subnormal. The
    quotients are rounded to x's dtype and go through `dynamic_mx_quant` with its defaults. A value
    is `y * level1_scale * level0_scale`.

    This follows a reading of CANN's kernel. No outside results exist to check it against.

    Args:
        x: float16, bfloat16 or float32.
        round_mode: For the elements: "rint", "round" or "floor".

    Returns:
        `(y, level0_scale, level1_scale)`.
    """
    require_dtype("x", x, BLOCK_INPUTS)
    require_rank("x", x, 1)
    level0 = Spec(blocked_shape(x.shape, -1, DUAL_LEVEL_BLOCK_SIZE), FLOAT32)
    outputs = DualLevelQuantized(Spec(x.shape, E2M1), level0, _scale_spec(x.shape, -1))
    return inferred(outputs, round_mode=as_choice("round_mode", round_mode, ROUND_MODES))
