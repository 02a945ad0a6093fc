"""The value of every code of the float formats of 8 bits or fewer."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..registry import Array, DType
from .formats import (
    E8M0,
    FLOAT_FORMATS,
    HIFLOAT8,
    HIFLOAT8_DENORMAL_BIAS,
    HIFLOAT8_INFINITY,
    FloatFormat,
    Specials,
)

# HiF8's prefix codes, which follow the sign, and the width of the exponent that each announces.
_HIFLOAT8_PREFIXES = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}


class RoundingTable(NamedTuple):
    """A format's magnitudes in rising order, with their codes.

    The last entry is the value that would follow the largest if the format went on. To round to
    it is to overflow, so its code is that of infinity, or of NaN if there is no infinity.
    """

    magnitudes: Array
    codes: Array
    nan_code: int


def _hifloat8_magnitude(code: int) -> float:
    if code == HIFLOAT8_INFINITY:
        return math.inf
    bits = f"{code:07b}"
    for prefix, width in _HIFLOAT8_PREFIXES.items():
        if bits.startswith(prefix):
            field, mantissa = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            # The field is a sign, and then the exponent's magnitude without its leading 1.
            exponent = int("1" + field[1:], 2) if field else 0
            sign = -1 if field.startswith("1") else 1
            return math.ldexp(int("1" + mantissa, 2), sign * exponent - len(mantissa))
    return math.ldexp(1, code - HIFLOAT8_DENORMAL_BIAS) if code else 0.0


def _magnitude(code: int, spec: FloatFormat) -> float:
    """The value of a code whose sign bit is clear."""
    if spec.specials is Specials.HIFLOAT8:
        return _hifloat8_magnitude(code)
    exponent, mantissa = divmod(code, 1 << spec.mantissa_bits)
    if spec.specials is Specials.IEEE and exponent == (1 << spec.exponent_bits) - 1:
        return math.nan if mantissa else math.inf
    if spec.specials is Specials.NAN_ALL_ONES and code == (1 << (spec.bits - 1)) - 1:
        return math.nan
    if exponent == 0:
        return mantissa * spec.smallest
    return math.ldexp(1 + mantissa / (1 << spec.mantissa_bits), exponent - spec.bias)


def has_negative_zero(spec: FloatFormat) -> bool:
    """Whether the sign bit alone means -0, and not NaN."""
    return spec.specials not in (Specials.NAN_SIGN_BIT, Specials.HIFLOAT8)


@cache
def code_values(dtype: DType) -> Array:
    """The float32 value of each of the 256 bytes. Bits above a format's width are ignored."""
    spec = FLOAT_FORMATS[dtype]
    if dtype == E8M0:
        values = [math.ldexp(1, code - spec.bias) for code in range(255)] + [math.nan]
    else:
        positive = [_magnitude(code, spec) for code in range(1 << (spec.bits - 1))]
        signed_zero = -0.0 if has_negative_zero(spec) else math.nan
        values = [*positive, signed_zero, *(-value for value in positive[1:])]
    return np.resize(np.array(values, np.float32), 256)


@cache
def rounding_table(dtype: DType) -> RoundingTable:
    """The magnitudes that rounding to a signed format chooses from."""
    spec = FLOAT_FORMATS[dtype]
    values = code_values(dtype).astype(np.float64)
    positive = values[: 1 << (spec.bits - 1)]
    codes = np.argsort(positive)[: np.isfinite(positive).sum()]
    nan_code = int(np.isnan(values).argmax())  # This is 0 if the format has no NaN.
    overflow_code = int(np.isinf(values).argmax()) or nan_code
    top_mantissa_bits = 1 if dtype == HIFLOAT8 else spec.mantissa_bits
    beyond_max = spec.max + 2.0 ** (spec.emax - top_mantissa_bits)
    return RoundingTable(
        np.append(positive[codes], beyond_max),
        np.append(codes, overflow_code).astype(np.uint8),
        nan_code,
    )
