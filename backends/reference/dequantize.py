"""The arithmetic that every dequantizer shares, in which finite operands give a finite result."""

from __future__ import annotations

import numpy as np

from ...ops.formats import FLOAT64, HEADROOM, largest, working_dtype
from ...registry import Array, DType
from .conversion import clamp_finite, decode, encode
from .pieces import map_pieces


def dequantize(
    codes: Array,
    scale: Array,
    dtype: DType,
    *,
    zero_point: Array | None = None,
    tensor_scale: float = 1.0,
    divisor: int = 1,
) -> Array:
    """`((codes - zero_point) * (tensor_scale * scale)) / divisor`, with broadcasting."""
    working = working_dtype(scale.dtype)

    def formula(x: Array, zero: Array, step: Array) -> Array:
        return np.asarray(((x - zero) * (tensor_scale * step)) / divisor)

    def restore(*piece: Array) -> Array:
        x, zero, step = (decode(operand, working) for operand in piece)
        values = formula(x, zero, step).astype(FLOAT64)
        overflowed = ~np.isfinite(values) & np.isfinite(x) & np.isfinite(step)
        if overflowed.any():
            x, zero, step = (operand[overflowed].astype(FLOAT64) for operand in (x, zero, step))
            rescaled = formula(x / HEADROOM, zero / HEADROOM, step) * HEADROOM
            values[overflowed] = np.nan_to_num(rescaled)
        return encode(clamp_finite(values, largest(dtype)), dtype)

    # Subtracting +0 changes nothing, not even -0.0.
    zero_point = np.zeros((), working) if zero_point is None else zero_point
    return map_pieces(restore, dtype, codes, zero_point, scale)
