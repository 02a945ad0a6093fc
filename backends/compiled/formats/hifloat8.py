"""HiF8, whose mantissa narrows as its exponent grows.

Its fields are sorted out in lanes of one byte, where a long chain of choices is still cheap.
"""

from typing import NamedTuple

from ..codegen.control import where_nan
from ..codegen.values import F32, I8, I16, I32, Value, clamp, constant, maximum, where

_NAN, _INFINITY = 0x80, 0x6F
_LEAST_NORMAL_EXPONENT = -15
# The denormal code M stands for 2^(M - 23).
_DENORMAL_BIAS = 23


class _Band(NamedTuple):
    """From the code `prefix` on, exponents reach this size, and the mantissa has one bit less."""

    prefix: int
    least_exponent: int


_TAPERED_BANDS = (_Band(0x40, 4), _Band(0x60, 8))
_NEAR_ONE = 0x08


def hifloat8_to_bfloat16(code: Value) -> Value:
    """By way of `8 * exponent + three mantissa bits`, as a low and a high byte."""
    magnitude = code & 0x7F
    # From 0x20 on, bit 4 is the exponent's sign, and stands where its leading 1 belongs.
    is_wide = magnitude >= 0x20
    fields = where(is_wide, (code & 0x0F) | 0x10, (code & 7) | ((magnitude >> 1) & 8))
    for band in _TAPERED_BANDS:
        fields = fields + where(magnitude >= band.prefix, fields, 0)
    is_small = where(is_wide, code & 0x10, (magnitude >> 1) & code & 8).differs(0)
    low = where(is_small, (fields & 7) - (fields & ~7), fields)
    is_denormal = magnitude < _NEAR_ONE
    low = where(is_denormal, (code - _DENORMAL_BIAS) << 3, low)
    high = (is_small | is_denormal).to(I8, signed=True)
    for special, value in (
        (magnitude.equals(_INFINITY), 8 * 128),
        (code.equals(0), 8 * -127),
        (code.equals(_NAN), 8 * 128 + 4),
    ):
        low, high = where(special, value & 0xFF, low), where(special, value >> 8, high)
    high = high + ((code >> 4) & 8)  # the sign, once shifted
    pairs = low.pick((lane // 2 + lane % 2 * low.lanes for lane in range(2 * low.lanes)), high)
    return (pairs.view(I16) + 8 * 127) << 4


def encode_hifloat8(values: Value, mode: str, saturate: bool, has_nans: bool) -> Value:
    """Round float32 to HiF8, with ties away from zero or by the hybrid rule."""
    bits = _round_hybrid(values.bits) if mode == "hybrid" else values.bits
    # Ties go away from zero, so the bits below bfloat16's never matter.
    upper = bits.shift_signed(16).to(I16)
    largest = ((127 + 15) << 7) | (0 if saturate else 0x40)
    magnitude = clamp(upper & 0x7FFF, (127 - 24) << 7, largest)
    exponent, fraction = (magnitude >> 7).to(I8) - 127, (magnitude & 0x7F).to(I8)

    half_step = where(exponent < _LEAST_NORMAL_EXPONENT, 0x40, _by_size(exponent, 8, 0x10, 0x20))
    # Everything from half the least value up rounds to that value.
    fraction = where(exponent.equals(-_DENORMAL_BIAS), 0x80, fraction + half_step)
    carries = fraction < 0
    exponent = where(carries, exponent + 1, exponent)
    code = _assemble(exponent, where(carries, 0, fraction >> 4))

    negative = clamp(upper, -128, 127).to(I8) < 0
    code = where(negative & code.differs(0), code | 0x80, code)
    return where_nan(values, _NAN, code) if has_nans else code


def _by_size(exponent: Value, below_4: int, below_8: int, from_8: int) -> Value:
    size = abs(exponent)
    return where(size < 4, below_4, where(size < 8, constant(below_8, size.kind), from_8))


def _assemble(exponent: Value, mantissa: Value) -> Value:
    """The code for an exponent and three bits of mantissa, of which it keeps what it can."""
    size = abs(exponent)
    fields = (size << 3) | mantissa
    exponent_sign = where(size >= 2, constant(0x10, I8), 8)
    prefix = exponent_sign + where(exponent < 0, exponent_sign, 0)
    for band in _TAPERED_BANDS:
        inside = size >= band.least_exponent
        fields = where(inside, fields >> 1, fields)
        prefix = prefix + where(inside, constant(0x20, I8), 0)
    denormal = maximum(exponent + _DENORMAL_BIAS, 0)
    return where(exponent < _LEAST_NORMAL_EXPONENT, denormal, prefix + fields)


def _round_hybrid(bits: Value) -> Value:
    """Round away from 1 with a threshold from each value's own low bits; leave the rest."""
    exponent = ((bits >> 23) & 0xFF) - 127
    dropped = where(exponent < _LEAST_NORMAL_EXPONENT, 23, _by_size(exponent, 20, 21, 22))
    top_dropped = (bits >> (dropped - 14)) & 0x3FFF
    # Below the least value, the leading 1 is dropped too.
    below_least = exponent.equals(-_DENORMAL_BIAS)
    top_dropped = where(below_least, 0x2000 | ((bits >> 10) & 0x1FFF), top_dropped)
    up = top_dropped >= (bits & 0x3FFF)
    rounded = where(below_least & ~up, 0, ((bits >> dropped) + up.to(I32)) << dropped)
    overflows = abs(bits.view(F32)) >= 40960
    as_usual = (abs(exponent) < 4) | (abs(exponent) > _DENORMAL_BIAS) | overflows
    return where(as_usual, bits, rounded)
