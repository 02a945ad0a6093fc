"""From float32 or float64 to any format, with a single rounding."""

import math
import struct
from dataclasses import dataclass

from ....ops.formats import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOAT_FORMATS,
    HIFLOAT8,
    INTEGER_FORMATS,
    FloatFormat,
    Specials,
)
from ....registry import DType
from ..codegen.control import WIDE, Attempt, where_nan
from ..codegen.cpu import CPU
from ..codegen.halves import halves, upper_half
from ..codegen.packing import clamp_magnitude, merge_halves_to_bytes, saturate_to_bytes
from ..codegen.values import (
    F16,
    F32,
    F64,
    I16,
    I32,
    Value,
    all_lanes,
    constant,
    intrinsic,
    maximum,
    minimum,
    where,
    width,
)
from .hifloat8 import encode_hifloat8
from .integers import encode_integers

_EXPONENT = 0x7F800000


@dataclass(frozen=True)
class Encoding:
    """A target dtype and how to round to it. `saturate` applies to floats of 8 bits or fewer."""

    dtype: DType
    mode: str = "rint"
    saturate: bool = True


def encode(values: Value, encoding: Encoding, *, has_nans: bool = True) -> Value:
    """The bits of `values` in the target dtype. Integers saturate, and take NaN as 0.

    A caller who knows that there is no NaN saves the instructions that look for one.
    """
    dtype = encoding.dtype
    if dtype in INTEGER_FORMATS:
        limits, numbers = INTEGER_FORMATS[dtype], zero_nans(values) if has_nans else values
        return encode_integers(numbers, dtype, limits.min, limits.max)
    if dtype in (FLOAT32, FLOAT64):
        return values.to(F64 if dtype == FLOAT64 else F32).bits
    if values.kind == F64:
        values = (values if encoding.mode == "hybrid" else _with_sticky_bit(values)).to(F32)
    if dtype == BFLOAT16:
        # Rounding could carry a NaN's payload into its sign.
        plain = where_nan(values, math.nan, values) if has_nans else values
        return _round_to_upper_half(plain.bits)
    if dtype == FLOAT16 and CPU.converts_float16:
        return values.to(F16).bits
    if dtype == HIFLOAT8:
        return encode_hifloat8(values, encoding.mode, encoding.saturate, has_nans)
    return _encode_float(values, encoding, has_nans)


def zero_nans(values: Value) -> Value:
    return where_nan(values, 0, values)


def round_to_format(values: Value, dtype: DType) -> Value:
    """The nearest float32 that a float format holds, saturating, without making its code."""
    spec = FLOAT_FORMATS[dtype]
    single = _with_sticky_bit(values).to(F32) if values.kind == F64 else values
    magnitude = minimum(constant(spec.max, F32), abs(single))
    power = (_exponent(magnitude.bits, spec) + ((23 - spec.mantissa_bits) << 23)).view(F32)
    return intrinsic("copysign", (magnitude + power) - power, single)


def float32_bits(number: float) -> int:
    bits: int = struct.unpack("i", struct.pack("f", number))[0]
    return bits


def moderate_to_bfloat16(values: Value, *, is_exact: bool) -> Value:
    """The bits of zeros and of normal numbers below 2^111, which two fused steps can round."""
    if not is_exact:
        shift = constant(2.0**16, F32)
        # The first result's last place is that of bfloat16, and the second step is exact.
        values = intrinsic("fma", values, shift, -intrinsic("fma", values, shift, -values))
    return upper_half(values.bits)


def float16_to_e5m2(bits: Value, saturate: bool) -> Value:
    """float8_e5m2 is the upper byte of float16, so this needs no lanes of float32."""
    magnitude, infinity = bits & 0x7FFF, 0x7C00

    def clamped_first() -> Value:
        clamped = minimum(magnitude, infinity - 0x100 if saturate else infinity)
        return _round_to_upper_half(where(magnitude > infinity, 0x7E00, clamped) | (bits & 0x8000))

    if bits.lanes < WIDE:
        return clamped_first()
    below_largest = all_lanes((halves(bits)[1] & 0x7F) < (infinity >> 8) - 1)
    return Attempt(_round_to_upper_half(bits), below_largest).or_else(clamped_first)


def _round_to_upper_half(bits: Value) -> Value:
    low, high = halves(bits)
    # With the last kept bit added to it, the dropped half exceeds a tie exactly where it rounds up.
    excess = intrinsic("usub.sat", low | (high & 1), 1 << (width(low.kind) - 1))
    return high + intrinsic("umin", excess, 1)


def _with_sticky_bit(values: Value) -> Value:
    """Cut float64 to 13 mantissa bits, setting the last if anything was lost.

    That converts to float32 exactly, and rounds to every narrower format as the original would.
    """
    dropped = (1 << (52 - 13)) - 1
    bits = values.bits
    return ((bits | ((bits & dropped) + dropped)) & ~dropped).view(F64)


def _encode_float(values: Value, encoding: Encoding, has_nans: bool) -> Value:
    spec = FLOAT_FORMATS[encoding.dtype]
    if has_nans and spec.specials is Specials.NONE:
        values, has_nans = zero_nans(values), False
    # The codes for infinity and NaN follow that of MAX, so they are encoded as larger numbers.
    overflow = spec.max + 2.0 ** (spec.emax - spec.mantissa_bits)
    saturates = encoding.saturate and spec.bits <= 8
    magnitude = clamp_magnitude(values, spec.max if saturates else overflow)
    if has_nans:
        nan = overflow * 1.5 if spec.specials is Specials.IEEE else overflow
        magnitude = where_nan(values, nan, magnitude)
    total = _round_magnitude(magnitude, values.bits, spec, encoding.mode)
    if spec.bits > 8:
        code = total + ((total & _EXPONENT) >> (23 - spec.mantissa_bits))
        return ((code & 0x7FFF) | ((values.bits >> 16) & 0x8000)).to(I16)
    code = merge_halves_to_bytes(total, 7 - spec.mantissa_bits)
    negative = saturate_to_bytes(values.bits) < 0
    if spec.specials is Specials.NAN_SIGN_BIT:
        negative &= code.differs(0)
    return where(negative, code | (1 << (spec.bits - 1)), code)


def _round_magnitude(magnitude: Value, signed: Value, spec: FloatFormat, mode: str) -> Value:
    """Bits whose exponent field, times the steps in a binade, plus their low half, is the code.

    Adding a power of two whose last place is the format's step makes the adder do the rounding,
    subnormals included, and leaves the number of steps in the low bits of the sum.
    """
    dropped = 23 - spec.mantissa_bits
    rebias = -((128 - spec.bias + dropped) << spec.mantissa_bits) % (1 << 16)
    binade = _exponent(magnitude.bits, spec).view(F32)
    # The product of these two is exact. It is that power of two, with `rebias` in its low bits.
    factor = 2.0**dropped * (1 + rebias * 2.0**-23)
    # Setting the last bit moves a tie away from zero, and moves no other number across a tie.
    exact = (magnitude.bits | 1).view(F32) if mode == "round" else magnitude
    total = intrinsic("fmuladd", binade, factor, exact)
    if mode != "floor":
        return total.bits
    rounded, negative = total - binade * factor, signed < 0
    too_small, too_large = negative & (rounded < exact), ~negative & (rounded > exact)
    return total.bits + too_small.to(I32) - too_large.to(I32)


def _exponent(magnitude: Value, spec: FloatFormat) -> Value:
    """The bits of the power of two that sets the format's step at this magnitude."""
    return maximum(magnitude & _EXPONENT, (128 - spec.bias) << 23)
