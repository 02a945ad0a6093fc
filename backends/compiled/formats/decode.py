"""From any format to float32 or float64."""

import math

from ....ops.formats import (
    BFLOAT16,
    E8M0,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOAT_FORMATS,
    HIFLOAT8,
    INTEGER_FORMATS,
    FloatFormat,
    IntegerFormat,
    Specials,
    largest,
)
from ..codegen.function import target
from ..codegen.values import F16, F32, F64, I16, I32, Kind, Value, clamp, is_finite, maximum, where
from .hifloat8 import hifloat8_to_bfloat16
from .stored import Stored

_HALF = FLOAT_FORMATS[FLOAT16]


def decode(x: Stored, kind: Kind = F32) -> Value:
    """The values of `x`. Finite float64 stays finite in float32."""
    if x.dtype in INTEGER_FORMATS:
        return _decode_integer(x.bits, INTEGER_FORMATS[x.dtype], kind)
    if x.dtype != FLOAT64:
        return _decode_float(x).to(kind)
    values = x.bits.view(F64)
    return values if kind == F64 else clamp_finite(values, largest(FLOAT32)).to(F32)


def clamp_finite(values: Value, limit: float) -> Value:
    return where(is_finite(values), clamp(values, -limit, limit), values)


def _decode_integer(bits: Value, spec: IntegerFormat, kind: Kind) -> Value:
    signed = spec.min < 0
    if spec.bits < 8:
        bits = ((bits & (2**spec.bits - 1)) ^ -spec.min) + spec.min
    if spec.bits < 32:
        return bits.to(I32, signed=signed).to(kind, signed=True)
    return bits.to(kind, signed=signed)


def _decode_float(x: Stored) -> Value:
    spec = FLOAT_FORMATS[x.dtype]
    if x.dtype == FLOAT32:
        return x.bits.view(F32)
    if x.dtype in (BFLOAT16, HIFLOAT8):
        upper = x.bits if x.dtype == BFLOAT16 else hifloat8_to_bfloat16(x.bits)
        return (upper.to(I32) << 16).view(F32)
    if x.dtype == E8M0:
        # Code 0 is 2^-127, which float32 holds as a subnormal.
        power = maximum(x.bits.to(I32) << 23, 1 << 22).view(F32)
        return where(x.bits.equals(-1), math.nan, power)
    fits_half = spec.exponent_bits < _HALF.exponent_bits or _is_ieee(spec)
    if fits_half and target().converts_float16:
        return _by_way_of_float16(x.bits.to(I16), spec)
    return _by_arithmetic(x.bits.to(I32), spec)


def _by_way_of_float16(code: Value, spec: FloatFormat) -> Value:
    """Move the fields to where float16 has them, so that the hardware deals with subnormals."""
    spare = _HALF.exponent_bits - spec.exponent_bits
    half = code << (16 - spec.bits)
    if spare:
        half = half.shift_signed(spare) & (0x8000 | (0x7FFF >> spare))
        special = _is_special(code, spec)
        if special is not None:
            half |= special.to(I16, signed=True) & (0x7C00 if _is_ieee(spec) else 0x7E00)
    values = half.view(F16).to(F32)
    return values if spec.bias == _HALF.bias else values * 2.0 ** (_HALF.bias - spec.bias)


def _by_arithmetic(code: Value, spec: FloatFormat) -> Value:
    sign = (code << (32 - spec.bits)) & (1 << 31)
    magnitude = code & (2 ** (spec.bits - 1) - 1)
    fields = magnitude << (23 - spec.mantissa_bits)
    normal = fields + ((127 - spec.bias) << 23)
    subnormal = (magnitude.to(F32, signed=True) * spec.smallest).bits
    bits = where(magnitude < 2**spec.mantissa_bits, subnormal, normal)
    special = _is_special(code, spec)
    if special is not None:
        bits = where(special, fields | (0x7F800000 if _is_ieee(spec) else 0x7FC00000), bits)
    return (bits | sign).view(F32)


def _is_ieee(spec: FloatFormat) -> bool:
    return spec.specials is Specials.IEEE


def _is_special(code: Value, spec: FloatFormat) -> Value | None:
    """Which codes are infinite or NaN; None if the format has none."""
    below_sign = (1 << (spec.bits - 1)) - 1
    if _is_ieee(spec):
        return (code & below_sign) > below_sign - (1 << spec.mantissa_bits)
    if spec.specials is Specials.NAN_ALL_ONES:
        return (code & below_sign).equals(below_sign)
    return code.equals(below_sign + 1) if spec.specials is Specials.NAN_SIGN_BIT else None
