"""HiF8, whose mantissa narrows as its exponent grows.

Its fields are sorted out in lanes of one byte, where a long chain of choices is still cheap.
"""

from typing import NamedTuple

from ..codegen.values import F32, I8, I16, I32, Value, clamp, is_nan, where

_NAN, _INFINITY = 0x80, 0x6F
_LEAST_NORMAL_EXPONENT = -15
# The denormal code M stands for 2^(M - 23).
_DENORMAL_BIAS = 23


class _Band(NamedTuple):
    """The codes from `prefix` on hold exponents of this magnitude up to just under twice it."""

    prefix: int
    least_exponent: int
    mantissa_bits: int

    @property
    def exponent_sign(self) -> int:
        return self.least_exponent << self.mantissa_bits


_BANDS = (_Band(0x10, 1, 3), _Band(0x20, 2, 3), _Band(0x40, 4, 2), _Band(0x60, 8, 1))
_NEAR_ONE = 0x08


def hifloat8_to_bfloat16(code: Value) -> Value:
    magnitude = code & 0x7F
    exponent = where(magnitude < _NEAR_ONE, magnitude - _DENORMAL_BIAS, 0)
    mantissa = where(magnitude < _NEAR_ONE, 0, magnitude)
    for band in _BANDS:
        inside = magnitude >= band.prefix
        size = ((magnitude >> band.mantissa_bits) & (band.least_exponent - 1)) + band.least_exponent
        signed = where((magnitude & band.exponent_sign).equals(0), size, -size)
        exponent = where(inside, signed, exponent)
        mantissa = where(inside, magnitude << (3 - band.mantissa_bits), mantissa)
    field = where(magnitude.equals(0), 0, exponent + 127)
    field = where(magnitude.equals(_INFINITY) | code.equals(_NAN), 0xFF, field)
    mantissa = where(code.equals(_NAN), 4, where(magnitude.equals(_INFINITY), 0, mantissa & 7))
    return ((code & 0x80).to(I16) << 8) | (field.to(I16) << 7) | (mantissa << 4).to(I16)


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
    return where(is_nan(values), _NAN, code) if has_nans else code


def _by_size(exponent: Value, below_4: int, below_8: int, from_8: int) -> Value:
    size = abs(exponent)
    nothing = size & 0
    return where(size < 4, nothing + below_4, where(size < 8, nothing + below_8, from_8))


def _assemble(exponent: Value, mantissa: Value) -> Value:
    """The code for an exponent and three bits of mantissa, of which it keeps what it can."""
    size = abs(exponent)
    code = mantissa | _NEAR_ONE
    for band in _BANDS:
        fields = (size << band.mantissa_bits) + (mantissa >> (3 - band.mantissa_bits))
        positive = fields + (band.prefix - band.exponent_sign)
        signed = where(exponent < 0, positive + band.exponent_sign, positive)
        code = where(size >= band.least_exponent, signed, code)
    denormal = clamp(exponent + _DENORMAL_BIAS, 0, 7)
    return where(exponent < _LEAST_NORMAL_EXPONENT, denormal, code)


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
