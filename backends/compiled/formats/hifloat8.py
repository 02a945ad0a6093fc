"""HiF8, whose mantissa narrows as its exponent grows.

Its 128 magnitudes fall into 16 octets of codes. Within an octet, the values are evenly spaced in
the bits of bfloat16, so a few tables of 16 bytes describe the whole format.
"""

from typing import NamedTuple

from ....ops.formats import HIFLOAT8_DENORMAL_BIAS, HIFLOAT8_NAN, HIFLOAT8_OVERFLOW
from ..codegen.control import where_nan
from ..codegen.halves import for_widening_twice, from_halves
from ..codegen.packing import saturate_to_bytes, saturate_to_int16
from ..codegen.tables import look_up
from ..codegen.values import F32, I16, I32, Value, clamp, constant, maximum, minimum, where

_LEAST_NORMAL_EXPONENT = -15


class _Octet(NamedTuple):
    """Eight codes from 2^exponent up. Inverting the `flipped` bits of a code sorts them."""

    exponent: int
    binades: int
    flipped: int = 0


_OCTETS = (
    _Octet(-HIFLOAT8_DENORMAL_BIAS, 8),
    *(_Octet(exponent, 1) for exponent in (0, 1, -1, 2, 3, -2, -3)),
    *(_Octet(exponent, 2) for exponent in (4, 6)),
    *(_Octet(exponent, 2, 0b100) for exponent in (-5, -7)),
    *(_Octet(exponent, 4) for exponent in (8, 12)),
    *(_Octet(exponent, 4, 0b110) for exponent in (-11, -15)),
)
_ASCENDING = sorted(range(len(_OCTETS)), key=_OCTETS.__getitem__)
# For each octet of ranks, which number the magnitudes in order, the bits in which its codes differ.
_RANK_TO_CODE = [(k ^ place) << 3 | _OCTETS[k].flipped for place, k in enumerate(_ASCENDING)]
# Each range of exponents has one more bit of mantissa than the one around it.
_BANDS = ((_LEAST_NORMAL_EXPONENT, 16), (-7, 8), (-3, 4))


def decode_finite_hifloat8(codes: Value) -> Value:
    """Look up the two bytes of `bfloat16 >> 3`. Within an octet, the high byte never changes."""
    code = for_widening_twice(codes)
    shifted = code >> 3
    octet = shifted & 15
    firsts = [_power(each.exponent) >> 3 for each in _OCTETS]
    # One table holds two of the four spacings, and doubling gives the others.
    keys = look_up((each.flipped | 8 * (each.binades >= 4) for each in _OCTETS), octet)
    offset = look_up([*range(0, 16, 2), *range(0, 64, 8)], (code & 7) ^ keys)
    offset += offset & look_up((-(each.binades in (2, 8)) for each in _OCTETS), octet)
    low = look_up((first & 0xFF for first in firsts), octet) + offset
    high = look_up((first >> 8 for first in firsts), octet) | (shifted & 0x10)
    low, high = (where(code.equals(0), 0, byte) for byte in (low, high))
    return from_halves(0, from_halves(low, high) << 3).view(F32)


def encode_hifloat8(values: Value, mode: str, saturate: bool, has_nans: bool) -> Value:
    """Round float32 to HiF8, with ties away from zero or by the hybrid rule."""
    bits = _round_hybrid(values.bits) if mode == "hybrid" else values.bits
    # Ties go away from zero, so the bits below bfloat16's never matter.
    upper = saturate_to_int16(bits.shift_signed(16))
    half_ranks = _half_ranks(upper & 0x7FFF, saturate)
    # Everything from half the least value up rounds to that value.
    rank = maximum(half_ranks >> 1, 1)
    code = (rank ^ look_up(_RANK_TO_CODE, rank >> 3)) | (saturate_to_bytes(upper) & 0x80)
    code = where(half_ranks.equals(0), 0, code)
    return where_nan(values, HIFLOAT8_NAN, code) if has_nans else code


def _power(exponent: int) -> int:
    """The bits of 2^exponent as bfloat16."""
    return (127 + exponent) << 7


def _half_ranks(magnitude: Value, saturate: bool) -> Value:
    """The halves of a step from 2^-23 up to this bfloat16, counting from 1; and 0 below that.

    A binade has one step, and 1, 2 and 4 more for each band that it lies in.
    """
    inside = minimum(magnitude, _power(15) + (0 if saturate else 0x40))
    (outer, _), *inner_bands = _BANDS
    extra, skipped = constant(0, I16), 0
    for low, high in reversed(inner_bands):
        extra = (extra + clamp(inside, _power(low), _power(high))) * 2
        skipped = (skipped + _power(low)) * 2
    total = inside + maximum(inside, _power(outer)) + extra
    start = _power(-HIFLOAT8_DENORMAL_BIAS) + _power(outer) + skipped - 0x40
    return saturate_to_bytes((total - start % (1 << 16)).shift_signed(6), signed=False)


def _round_hybrid(bits: Value) -> Value:
    """Round away from 1 with a threshold from each value's own low bits; leave the rest."""
    exponent = ((bits >> 23) & 0xFF) - 127
    dropped = constant(23, I32)
    for low, high in _BANDS:
        dropped -= ((exponent >= low) & (exponent < high)).to(I32)
    top_dropped = (bits >> (dropped - 14)) & 0x3FFF
    # Below the least value, the leading 1 is dropped too.
    below_least = exponent.equals(-HIFLOAT8_DENORMAL_BIAS)
    top_dropped = where(below_least, 0x2000 | ((bits >> 10) & 0x1FFF), top_dropped)
    up = top_dropped >= (bits & 0x3FFF)
    rounded = where(below_least & ~up, 0, ((bits >> dropped) + up.to(I32)) << dropped)
    overflows = abs(bits.view(F32)) >= HIFLOAT8_OVERFLOW
    as_usual = (abs(exponent) < 4) | (abs(exponent) > HIFLOAT8_DENORMAL_BIAS) | overflows
    return where(as_usual, bits, rounded)
