"""Conversion between dtypes."""

from __future__ import annotations

from typing import Any, Unpack

from ...registry import DType, Placement, Spec, Tensor, define_op
from ..arguments import as_dtype_among, as_flag, as_round_mode, inferred, require_dtype
from ..dtype_groups import CAST_INPUTS, CAST_OUTPUTS
from ..formats import FLOAT_FORMATS, working_dtype


@define_op
def cast(
    x: Tensor,
    *,
    dtype: Any,
    saturate: bool = True,
    round_mode: str | None = None,
    **_: Unpack[Placement],
) -> Tensor:
    """Convert to another dtype.

    Between float formats there is a single rounding, to nearest even. NaN stays NaN, or becomes 0
    in the 6- and 4-bit formats, which have none.

    Integers and bool convert as in PyTorch. An integer wraps into a narrower one, and goes to a
    narrow float by way of float32. A float is truncated towards zero. Anything non-zero is True.

    Args:
        x: float16, bfloat16, float32, float64, one of ml_dtypes' 8-, 6- or 4-bit floats,
            hifloat8, float4_e1m2, an integer of 8 to 64 bits, or bool.
        dtype: Any of those but float8_e8m0fnu.
        saturate: For 8-bit float targets, whether overflow and infinity give the largest finite
            value. If not, they give infinity, or NaN where the format has no infinity. Narrower
            targets always saturate, and wider ones never do.
        round_mode: For hifloat8, "round" (ties away from zero, its default) or "hybrid", which
            takes its threshold from the low bits of the value as float32. Otherwise "rint".
    """
    require_dtype("x", x, CAST_INPUTS)
    dtype = as_dtype_among("dtype", dtype, CAST_OUTPUTS)
    is_float8 = dtype in FLOAT_FORMATS and FLOAT_FORMATS[dtype].bits == 8
    return inferred(
        Spec(x.shape, dtype),
        dtype=dtype,
        saturate=as_flag("saturate", saturate) or not is_float8,
        round_mode=as_round_mode(round_mode, dtype),
    )


def in_dtype(x: Tensor, dtype: DType) -> Tensor:
    """For decompositions: `x` in this dtype, with no call if it has the dtype already."""
    return x if x.dtype == dtype else cast(x, dtype=dtype)


def widened(x: Tensor) -> Tensor:
    """For decompositions: a float tensor in the dtype that arithmetic on it is done in."""
    return in_dtype(x, working_dtype(x.dtype))
