"""Reading any format as float32 or float64, and rounding to any format."""

from __future__ import annotations

import numpy as np

from ...ops.formats import (
    BFLOAT16,
    FLOAT32,
    FLOAT64,
    FLOAT_FORMATS,
    FLOATS,
    HIFLOAT8_DENORMAL_BIAS,
    HIFLOAT8_OVERFLOW,
    INTEGER_FORMATS,
    SCALE_SHIFT,
    largest,
    working_dtype,
)
from ...ops.tables import code_values, has_negative_zero, rounding_table
from ...registry import Array, DType


def decode(x: Array, working: DType = FLOAT32) -> Array:
    """The values of `x` in a working dtype. Finite float64 stays finite in float32."""
    if x.dtype in FLOAT_FORMATS and x.itemsize == 1:
        x = np.asarray(code_values(x.dtype)[x.view(np.uint8)])
    elif x.dtype == FLOAT64 != working:
        x = clamp_finite(x, largest(working))
    return x.astype(working, copy=False)


def decode_with_scale(x: Array, scale: Array) -> tuple[Array, Array]:
    """A quantizer's input and the magnitude of its scale, in the working dtype of the input.

    Where a float64 scale is too large for that dtype, both are divided by one power of two.
    """
    working = working_dtype(x.dtype)
    # A scale of -0.0 must not flip signs.
    x, scale = decode(x, working), np.abs(decode(scale, working_dtype(x.dtype, scale.dtype)))
    if scale.dtype == working:
        return x, scale
    shift = np.where(scale > largest(working), 1 / SCALE_SHIFT, 1)
    return x * shift.astype(working), decode(scale * shift, working)


def clamp(values: Array, low: float | Array, high: float | Array) -> Array:
    """Like `np.clip`, but sure to keep the sign of a zero that equals a bound."""
    return np.where(values < low, low, np.where(values > high, high, values))


def clamp_finite(values: Array, limit: float) -> Array:
    """Clamp to ±limit, but leave infinities as they are."""
    return np.where(np.isinf(values), values, clamp(values, -limit, limit))


def encode(values: Array, dtype: DType, mode: str = "rint", *, saturate: bool = True) -> Array:
    """Round float32 or float64 values to `dtype`, once.

    Floats of 16 bits or more overflow to infinity. Integers saturate, and take NaN as 0.
    """
    if dtype in INTEGER_FORMATS:
        limits = INTEGER_FORMATS[dtype]
        whole = clamp(np.rint(zero_nans(values)), limits.min, limits.max)
        return whole.astype(np.int64).astype(dtype)
    if dtype == BFLOAT16 and values.dtype == FLOAT64:
        # ml_dtypes goes by way of the nearest float32, which would round twice.
        return _round_to_odd(values).astype(dtype)
    if dtype in FLOATS:
        return values.astype(dtype)
    return _encode_narrow(values, dtype, mode, saturate)


def zero_nans(values: Array) -> Array:
    """Replace NaN with 0."""
    return np.where(np.isnan(values), 0, values)


def _round_to_odd(values: Array) -> Array:
    """Truncate to float32, and set the last bit if anything was lost."""
    nearest = values.astype(np.float32)
    truncated = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(values))
    return np.asarray(truncated | (nearest != values)).view(np.float32)


def _encode_narrow(values: Array, dtype: DType, mode: str, saturate: bool) -> Array:
    spec, (magnitudes, codes, nan_code) = FLOAT_FORMATS[dtype], rounding_table(dtype)
    if mode == "hybrid":
        values = values.astype(np.float32)
    magnitude, negative = np.abs(values), np.signbit(values)
    last_finite = magnitudes.size - 2
    below = np.minimum(np.searchsorted(magnitudes, magnitude, side="right") - 1, last_finite)
    halfway = (magnitudes[below] + magnitudes[below + 1]) / 2

    if mode == "rint":
        up = (magnitude > halfway) | ((magnitude == halfway) & (codes[below] % 2 == 1))
    elif mode == "round":
        up = magnitude >= halfway
    elif mode == "floor":
        up = negative & (magnitude > magnitudes[below])
    else:
        up = _hybrid_rounds_up(magnitude, magnitude >= halfway)
    index = np.minimum(below + up, last_finite) if saturate else below + up

    if not has_negative_zero(spec):
        negative = negative & (index > 0)
    code = codes[index] | (negative.astype(np.uint8) << (spec.bits - 1))
    return np.where(np.isnan(values), nan_code, code).view(dtype)


def _hybrid_rounds_up(magnitude: Array, nearest_is_up: Array) -> Array:
    """Whether HiF8's hybrid mode rounds each float32 up.

    Near 1 it rounds to nearest. Elsewhere it compares the top 14 of the bits that are dropped with
    the lowest 14 bits of the same number.
    """
    bits = magnitude.view(np.int32)
    exponent, fraction = (bits >> 23) - 127, bits & 0x7FFFFF
    kept_bits = np.select([exponent < -15, np.abs(exponent) >= 8], [0, 1], 2)
    top_dropped = (fraction >> (9 - kept_bits)) & 0x3FFF
    # Below the least value, the leading 1 is dropped too.
    lowest = -HIFLOAT8_DENORMAL_BIAS
    top_dropped = np.where(exponent == lowest, 0x2000 + (fraction >> 10), top_dropped)
    as_nearest = (np.abs(exponent) < 4) | (exponent < lowest) | (magnitude >= HIFLOAT8_OVERFLOW)
    return np.where(as_nearest, nearest_is_up, top_dropped >= (fraction & 0x3FFF))


def pack_nibbles(codes: Array) -> Array:
    """Store FP4 codes two to a byte along the last axis, the first in the low nibble."""
    nibbles = codes.view(np.uint8)
    return nibbles[..., 0::2] | (nibbles[..., 1::2] << 4)


def unpack_nibbles(packed: Array, dtype: DType) -> Array:
    """Undo `pack_nibbles`."""
    nibbles = np.stack([packed & 0xF, packed >> 4], axis=-1)
    return nibbles.reshape(*packed.shape[:-1], 2 * packed.shape[-1]).view(dtype)
