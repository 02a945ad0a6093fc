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
from ..codegen.function import target
from ..codegen.values import (
    F16,
    F32,
    F64,
    I16,
    I32,
    Value,
    clamp,
    constant,
    intrinsic,
    is_nan,
    maximum,
    minimum,
    where,
    width,
)
from .hifloat8 import encode_hifloat8
from .stored import storage_kind

_MAGNITUDE = 0x7FFFFFFF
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
        return _encode_integers(zero_nans(values) if has_nans else values, dtype)
    if dtype in (FLOAT32, FLOAT64):
        return values.to(F64 if dtype == FLOAT64 else F32).bits
    if values.kind == F64:
        values = (values if encoding.mode == "hybrid" else _with_sticky_bit(values)).to(F32)
    if dtype == BFLOAT16:
        return _encode_bfloat16(values, has_nans)
    if dtype == FLOAT16 and target().converts_float16:
        return values.to(F16).bits
    if dtype == HIFLOAT8:
        return encode_hifloat8(values, encoding.mode, encoding.saturate, has_nans)
    return _encode_float(values, encoding, has_nans)


def zero_nans(values: Value) -> Value:
    return where(is_nan(values), 0, values)


def round_to_format(values: Value, dtype: DType) -> Value:
    """The nearest float32 that a float format holds, saturating, without making its code."""
    spec = FLOAT_FORMATS[dtype]
    single = _with_sticky_bit(values).to(F32) if values.kind == F64 else values
    magnitude = minimum(constant(spec.max, F32), abs(single))
    power = (_exponent(magnitude.bits, spec) + ((23 - spec.mantissa_bits) << 23)).view(F32)
    return intrinsic("copysign", (magnitude + power) - power, single)


def round_even(values: Value) -> Value:
    return intrinsic("rint", values)


def float32_bits(number: float) -> int:
    bits: int = struct.unpack("i", struct.pack("f", number))[0]
    return bits


def _encode_integers(values: Value, dtype: DType) -> Value:
    """Codes of more than 16 bits are never past 2^24, so they need no clamp here."""
    spec, kind = INTEGER_FORMATS[dtype], storage_kind(dtype)
    if spec.bits > 16:
        return round_even(values).to(I32).to(kind, signed=True)
    whole = round_even(clamp(values, spec.min, spec.max)).to(I32)
    # Clamping again changes nothing, but lets LLVM narrow with saturating packs alone.
    low = -(2 ** (width(kind) - 1)) if spec.min < 0 else 0
    codes = clamp(whole, low, low + 2 ** width(kind) - 1).to(kind)
    return codes & (2**spec.bits - 1) if spec.bits < 8 else codes


def _with_sticky_bit(values: Value) -> Value:
    """Cut float64 to 13 mantissa bits, setting the last if anything was lost.

    That converts to float32 exactly, and rounds to every narrower format as the original would.
    """
    dropped = (1 << (52 - 13)) - 1
    bits = values.bits
    return ((bits | ((bits & dropped) + dropped)) & ~dropped).view(F64)


def _encode_bfloat16(values: Value, has_nans: bool) -> Value:
    bits = (where(is_nan(values), math.nan, values) if has_nans else values).bits
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(I16)


def _encode_float(values: Value, encoding: Encoding, has_nans: bool) -> Value:
    spec, kind = FLOAT_FORMATS[encoding.dtype], storage_kind(encoding.dtype)
    if has_nans and spec.specials is Specials.NONE:
        values, has_nans = zero_nans(values), False
    # The codes for infinity and NaN follow that of MAX, so they are encoded as larger numbers.
    top_step = 2.0 ** (spec.emax - spec.mantissa_bits)
    overflow = spec.max + top_step
    saturates = encoding.saturate and spec.bits <= 8
    magnitude = minimum(values.bits & _MAGNITUDE, float32_bits(spec.max if saturates else overflow))
    if has_nans:
        nan = overflow * 1.5 if spec.specials is Specials.IEEE else overflow
        magnitude = where(is_nan(values), float32_bits(nan), magnitude)
    code = _round_magnitude(magnitude, values.bits, spec, encoding.mode).to(kind)
    # A saturating pack keeps signs, and leaves a quarter of the registers to work on.
    half_range = 2 ** (width(kind) - 1)
    negative = clamp(values.bits, -half_range, half_range - 1).to(kind) < 0
    if spec.specials is Specials.NAN_SIGN_BIT:
        negative &= code.differs(0)
    return where(negative, code | 2 ** (spec.bits - 1), code)


def _round_magnitude(magnitude: Value, signed: Value, spec: FloatFormat, mode: str) -> Value:
    """The code of a float32 magnitude, in the low 16 bits.

    Adding a power of two whose last place is the format's step makes the adder do the rounding,
    subnormals included, and leaves the number of steps in the low bits of the sum.
    """
    dropped = 23 - spec.mantissa_bits
    exponent = _exponent(magnitude, spec)
    rebias = -((128 - spec.bias) << spec.mantissa_bits) % 2**16
    power = (exponent + ((dropped << 23) + rebias)).view(F32)
    # An odd number is never a tie, and lies on the far side of the tie that it was.
    exact = (magnitude | 1 if mode == "round" else magnitude).view(F32)
    total = exact + power
    code = total.bits + (exponent >> dropped)
    if mode == "floor":
        rounded, negative = total - power, signed < 0
        code = code + (negative & (rounded < exact)).to(I32)
        code = code - (~negative & (rounded > exact)).to(I32)
    return code


def _exponent(magnitude: Value, spec: FloatFormat) -> Value:
    """The bits of the power of two that sets the format's step at this magnitude."""
    return maximum(magnitude & _EXPONENT, (128 - spec.bias) << 23)
