"""Conversion and multiplication, element by element."""

from __future__ import annotations

from typing import Any, Unpack

from ...registry import Placement, Spec, Tensor, define_op, dtype_name
from ..arguments import (
    as_dtype_among,
    as_flag,
    as_round_mode,
    broadcast_shape,
    factor_literals,
    inferred,
    require_dtype,
)
from ..formats import CAST_SOURCES, CAST_TARGETS, FLOAT_FORMATS


@define_op
def cast(
    x: Tensor,
    *,
    dtype: Any,
    saturate: bool = True,
    round_mode: str | None = None,
    **_: Unpack[Placement],
) -> Tensor:
    """Convert between float formats with a single rounding, to nearest even.

    NaN stays NaN, or becomes 0 in the 6- and 4-bit formats, which have none.

    Args:
        x: float16, bfloat16, float32, float64, one of ml_dtypes' 8-, 6- or 4-bit floats, or
            hifloat8.
        dtype: Any of those but float8_e8m0fnu.
        saturate: For 8-bit targets, whether overflow and infinity give the largest finite value.
            If not, they give infinity, or NaN where the format has no infinity. Narrower targets
            always saturate, and wider ones never do.
        round_mode: For hifloat8, "round" (ties away from zero, its default) or "hybrid", which
            takes its threshold from the low bits of the value as float32. Otherwise "rint".
    """
    require_dtype("x", x, CAST_SOURCES)
    dtype = as_dtype_among("dtype", dtype, CAST_TARGETS)
    return inferred(
        Spec(x.shape, dtype),
        dtype=dtype,
        saturate=as_flag("saturate", saturate) or FLOAT_FORMATS[dtype].bits != 8,
        round_mode=as_round_mode(round_mode, dtype),
    )


@define_op(literals=factor_literals("y"))
def multiply(x: Tensor, y: Tensor, **_: Unpack[Placement]) -> Tensor:
    """`x * y` in x's dtype, with broadcasting.

    The product is taken in float32, or in float64 if either side is.

    Args:
        x: float16, bfloat16, float32 or float64.
        y: A tensor of x's dtype, or a one-element factor of any of the four. The factor is not
            rounded to x's dtype first, so float16 can be scaled by 1e-8.
    """
    require_dtype("x", x)
    require_dtype("y", y)
    if y.dtype != x.dtype and y.size != 1:
        raise TypeError(
            f"y must be {dtype_name(x.dtype)} like x, or have one element, "
            f"not {dtype_name(y.dtype)} of shape {y.shape}"
        )
    return Spec(broadcast_shape(x, y), x.dtype)
