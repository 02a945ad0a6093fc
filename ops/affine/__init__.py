"""Affine quantization in ONNX's convention, where `scale` is the step between codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from ...registry import DType, Placement, Spec, Tensor, define_op, dtype_name
from ..arguments import (
    as_axis,
    as_dtype_among,
    as_flag,
    as_integer,
    factor_literals,
    inferred,
    require_dtype,
    require_shape,
    require_zero_point_shape,
)
from ..formats import AFFINE_CODES, AFFINE_DEQUANTIZE_CODES, AFFINE_SCALES, E8M0, FLOAT8S, FLOAT32
from ..layout import blocked_shape
from ..linear_quant import dequantize_literals
from ..values import scale_checks


def _granularity(x: Spec, scale: Spec, axis: Any, block_size: Any) -> dict[str, int | None]:
    """Check `scale`, and return the canonical `axis` and `block_size`."""
    require_dtype("scale", scale, AFFINE_SCALES)
    block_size = as_integer("block_size", block_size, 0)
    if axis is not None:
        as_integer("axis", axis)
    if scale.size == 1:
        # The axis may be out of range here: ONNX models carry axis=1 whatever their rank.
        return {"axis": None, "block_size": 0}
    if axis is None:
        raise ValueError(f"scale of shape {scale.shape} needs axis, the axis it runs along")
    axis = as_axis("axis", axis, x.shape)
    if block_size == 0:
        reason = f"one entry for each index of axis {axis} (blocks need block_size)"
        require_shape("scale", scale, (x.shape[axis],), reason)
    else:
        reason = f"for block_size {block_size} along axis {axis} of {x.shape}"
        require_shape("scale", scale, blocked_shape(x.shape, axis, block_size), reason)
    return {"axis": axis, "block_size": block_size}


def _check_zero_point(zero_point: Spec | None, scale: Spec, codes: DType) -> None:
    if zero_point is None:
        return
    if zero_point.dtype != codes:
        raise TypeError(
            f"zero_point must have the codes' dtype, {dtype_name(codes)}, "
            f"not {dtype_name(zero_point.dtype)}"
        )
    require_zero_point_shape(zero_point, scale)


def _codes_dtype(dtype: Any, zero_point: Spec | None) -> DType:
    if dtype is not None:
        return as_dtype_among("dtype", dtype, AFFINE_CODES)
    if zero_point is None:
        raise TypeError('the codes need a dtype: pass dtype="int8", say, or a NumPy zero_point')
    require_dtype("zero_point", zero_point, AFFINE_CODES)
    return zero_point.dtype


def _quantize_literals(
    name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]
) -> DType | None:
    if name == "zero_point":
        return _codes_dtype(attrs["dtype"], None)
    return factor_literals("scale")(name, known, attrs)


@define_op(literals=_quantize_literals)
def quantize_affine(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int | None = None,
    block_size: int = 0,
    dtype: Any = None,
    saturate: bool = True,
    **_: Unpack[Placement],
) -> Tensor:
    """ONNX's QuantizeLinear, per tensor, per axis or in blocks.

    Integer codes are `round_half_even(x / scale) + zero_point`, clamped, and NaN becomes the zero
    point. Float codes are `cast(x / scale + zero_point, saturate)`. 0 / 0 counts as 0.

    Args:
        x: float16, bfloat16, float32 or float64.
        scale: Finite and not negative, in one of those dtypes or float8_e8m0fnu. It has one
            element; or one for each index of `axis`; or, with `block_size`, x's shape with that
            axis cut to its number of blocks.
        zero_point: In the codes' dtype: one element, or one for each scale.
        axis: Required with a scale of several elements. Negative axes count from the end.
        block_size: How many elements along `axis` share a scale. The last block may be short.
        dtype: (u)int2, 4, 8 or 16, an 8-bit or 6-bit float, or float4_e2m1fn. It is required
            unless `zero_point` is a NumPy value, whose dtype is then used.
        saturate: As in `cast`. It matters only for 8-bit floats.
    """
    require_dtype("x", x)
    dtype = _codes_dtype(dtype, zero_point)
    granularity = _granularity(x, scale, axis, block_size)
    _check_zero_point(zero_point, scale, dtype)
    return inferred(
        Spec(x.shape, dtype),
        scale_checks(zero_point, whole=False),
        dtype=dtype,
        saturate=as_flag("saturate", saturate) or dtype not in FLOAT8S,
        **granularity,
    )


@define_op(literals=dequantize_literals)
def dequantize_affine(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int | None = None,
    block_size: int = 0,
    dtype: Any = None,
    **_: Unpack[Placement],
) -> Tensor:
    """ONNX's DequantizeLinear: `(x - zero_point) * scale`.

    It is computed in float32, or in float64 if the scale is. Finite codes give finite results,
    which saturate at the ends of `dtype`.

    Args:
        x: Codes of any dtype that `quantize_affine` gives, or int32.
        dtype: float16, bfloat16, float32 or float64. The default is the scale's dtype, or float32
            for a float8_e8m0fnu scale.

    The other arguments are those of `quantize_affine`.
    """
    require_dtype("x", x, AFFINE_DEQUANTIZE_CODES)
    granularity = _granularity(x, scale, axis, block_size)
    _check_zero_point(zero_point, scale, x.dtype)
    if dtype is None:
        dtype = FLOAT32 if scale.dtype == E8M0 else scale.dtype
    dtype = as_dtype_among("dtype", dtype)
    checks = scale_checks(zero_point, whole=False)
    return inferred(Spec(x.shape, dtype), checks, dtype=dtype, **granularity)
