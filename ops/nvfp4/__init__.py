"""NVFP4: FP4 in blocks of 16, with an FP8 scale for each block and a float32 one over them all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

from ...registry import DType, Placement, Spec, Tensor, define_op
from ..arguments import (
    as_dtype_among,
    as_flag,
    inferred,
    require_dtype,
    require_one_element,
    require_rank,
    require_shape,
)
from ..formats import BLOCK_INPUTS, E2M1, E4M3FN, FLOAT32, NVFP4_BLOCK_SIZE
from ..layout import blocked_shape
from ..packing import element_shape, stored_codes
from ..values import Check, check_tensor_scale


class NVFP4Quantized(NamedTuple):
    """FP4 codes, an FP8 scale for each 16 of them, and the scale of those scales."""

    y: Tensor
    scale: Tensor
    tensor_scale: Tensor


def _literals(name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]) -> DType | None:
    return FLOAT32 if name == "tensor_scale" else None


def _tensor_scale_checks(tensor_scale: Spec | None) -> dict[str, Check]:
    if tensor_scale is None:
        return {}
    require_dtype("tensor_scale", tensor_scale)
    require_one_element("tensor_scale", tensor_scale)
    return {"tensor_scale": check_tensor_scale}


@define_op(literals=_literals)
def nvfp4_quant(
    x: Tensor, tensor_scale: Tensor | None = None, *, packed: bool = False, **_: Unpack[Placement]
) -> NVFP4Quantized:
    """Quantize to float4_e2m1fn in blocks of 16 along the last axis, as torchao does.

    With p the tensor scale, a block's scale b is `(max|block| / 6) / p` as float8_e4m3fn, kept
    within [2^-6, 448], and its codes are `x * ((1 / p) / b)`. A block that holds NaN or infinity
    gets scale NaN and codes 0.

    Args:
        x: float16, bfloat16 or float32. The last block may be short.
        tensor_scale: One finite element, at least 2^-120. By default it is the largest finite
            magnitude in x over 2688 (448 * 6), or 2^-120 if that is more.
        packed: Store two codes to a uint8 along an even last axis, the first in the low nibble.

    Returns:
        `(y, scale, tensor_scale)`, the last as a 0-d float32.
    """
    require_dtype("x", x, BLOCK_INPUTS)
    require_rank("x", x, 1)
    packed = as_flag("packed", packed)
    scale = Spec(blocked_shape(x.shape, -1, NVFP4_BLOCK_SIZE), E4M3FN)
    outputs = NVFP4Quantized(stored_codes(x, E2M1, packed), scale, Spec((), FLOAT32))
    return inferred(outputs, _tensor_scale_checks(tensor_scale), packed=packed)


@define_op(literals=_literals)
def nvfp4_dequant(
    y: Tensor,
    scale: Tensor,
    tensor_scale: Tensor,
    *,
    packed: bool = False,
    dtype: Any = "float32",
    **_: Unpack[Placement],
) -> Tensor:
    """Undo `nvfp4_quant`: `y * (tensor_scale * scale)`, in float32.

    Finite scales give finite results, which saturate at the ends of `dtype`: float16, bfloat16,
    float32 or float64.
    """
    packed = as_flag("packed", packed)
    shape = element_shape(y, (E2M1,), packed)
    require_dtype("scale", scale, (E4M3FN,))
    reason = f"for blocks of {NVFP4_BLOCK_SIZE} along the last axis of {shape}"
    require_shape("scale", scale, blocked_shape(shape, -1, NVFP4_BLOCK_SIZE), reason)
    dtype = as_dtype_among("dtype", dtype)
    checks = _tensor_scale_checks(tensor_scale)
    return inferred(Spec(shape, dtype), checks, packed=packed, dtype=dtype)
