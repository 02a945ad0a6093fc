"""Converts any format to float32 or float64."""

import math

from ....ops.formats import (
    BFLOAT16,
    E5M2,
    E8M0,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOAT_FORMATS,
    HIFLOAT8,
    HIFLOAT8_INFINITY,
    HIFLOAT8_NAN,
    INTEGER_FORMATS,
    FloatFormat,
    IntegerFormat,
    Specials,
    largest,
)
from ..codegen.control import WIDE, Attempt
from ..codegen.cpu import CPU
from ..codegen.halves import to_upper_half
from ..codegen.packing import fills_x86_registers
from ..codegen.tables import look_up
from ..codegen.values import (
    F16,
    F32,
    F64,
    I1,
    I16,
    I32,
    Kind,
    Value,
    any_lane,
    clamp,
    constant,
    intrinsic,
    is_finite,
    maximum,
    where,
)
from .hifloat8 import decode_finite_hifloat8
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


def all_finite(x: Stored) -> Value:
    """Whether none of these codes of one byte is infinite or NaN."""
    as_loaded = Stored(x.bits.arranged(None), x.dtype)
    special = _is_special(as_loaded) if x.dtype in FLOAT_FORMATS else None
    return constant(1, I1) if special is None else ~any_lane(special)


def decode_finite(x: Stored) -> tuple[Value, float]:
    """Finite codes of float16 or of one byte as float32, and a power of two to multiply them by.

    Other codes give some number of the right sign, or what float16 makes of their bits.
    """
    if x.dtype in INTEGER_FORMATS:
        return decode(x), 1
    if x.dtype == HIFLOAT8:
        return decode_finite_hifloat8(x.bits), 1
    spec = FLOAT_FORMATS[x.dtype]
    fits_half = spec.exponent_bits < _HALF.exponent_bits or spec.specials is Specials.IEEE
    if not (fits_half and CPU.converts_float16):
        return _by_arithmetic(x.bits.to(I32), spec), 1
    values = _as_float16(x.bits, spec).view(F16).to(F32).arranged(x.bits.order)
    return values, 2.0 ** (_HALF.bias - spec.bias)


def _decode_float(x: Stored) -> Value:
    if x.dtype == FLOAT32:
        return x.bits.view(F32)
    if x.dtype == BFLOAT16:
        return to_upper_half(x.bits).view(F32).arranged(x.bits.order)
    if x.dtype == E8M0:
        # Code 0 is 2^-127, which float32 holds as a subnormal.
        power = maximum(x.bits.to(I32) << 23, 1 << 22).view(F32)
        return where(x.bits.equals(-1), math.nan, power)
    values, unit = decode_finite(x)
    values = values if unit == 1 else values * unit
    special = _is_special(x)
    # The hardware has already decoded the specials that float16 shares.
    if special is None or (x.dtype in (FLOAT16, E5M2) and CPU.converts_float16):
        return values

    def with_specials() -> Value:
        infinite = where(_is_infinite(x), constant(math.inf, F32), math.nan)
        return where(special, intrinsic("copysign", infinite, values), values)

    if special.lanes < WIDE:
        return with_specials()
    return Attempt(values, all_finite(x)).or_else(with_specials)


def _as_float16(code: Value, spec: FloatFormat) -> Value:
    """Move the fields to where float16 has them, so that the hardware deals with subnormals."""
    spare = _HALF.exponent_bits - spec.exponent_bits
    if spec.bits == 4 and fills_x86_registers(code):
        # The sign and the other three bits all fit in float16's upper byte.
        upper = ((n & 8) << 4 | (n & 7) << (4 - spare) for n in range(16))
        return to_upper_half(look_up(upper, code.arranged(None) & 15).arranged(code.order))
    if spec.bits == 8 and code.order is None:
        half = code.to(I16, signed=True) << (8 - spare)
    else:
        top = code if spec.bits == 16 else to_upper_half(code) << (8 - spec.bits)
        half = top.shift_signed(spare)
    return half & (0x8000 | (0x7FFF >> spare))


def _by_arithmetic(code: Value, spec: FloatFormat) -> Value:
    sign = (code << (32 - spec.bits)) & (1 << 31)
    magnitude = code & (2 ** (spec.bits - 1) - 1)
    normal = (magnitude << (23 - spec.mantissa_bits)) + ((127 - spec.bias) << 23)
    subnormal = (magnitude.to(F32, signed=True) * spec.smallest).bits
    return (where(magnitude < 2**spec.mantissa_bits, subnormal, normal) | sign).view(F32)


def _is_special(x: Stored) -> Value | None:
    """Which codes are infinite or NaN; None if the format has none."""
    spec = FLOAT_FORMATS[x.dtype]
    below_sign = (1 << (spec.bits - 1)) - 1
    match spec.specials:
        case Specials.IEEE:
            return (x.bits & below_sign) > below_sign - (1 << spec.mantissa_bits)
        case Specials.NAN_ALL_ONES:
            return (x.bits & below_sign).equals(below_sign)
        case Specials.NAN_SIGN_BIT:
            return x.bits.equals(below_sign + 1)
        case Specials.HIFLOAT8:
            return x.bits.equals(HIFLOAT8_NAN) | _is_infinite(x)
    return None


def _is_infinite(x: Stored) -> Value:
    spec = FLOAT_FORMATS[x.dtype]
    sign = 1 << (spec.bits - 1)
    magnitude = x.bits & (sign - 1)
    match spec.specials:
        case Specials.IEEE:
            return magnitude.equals(sign - (1 << spec.mantissa_bits))
        case Specials.HIFLOAT8:
            return magnitude.equals(HIFLOAT8_INFINITY)
    return constant(0, I1, magnitude.lanes)
