"""The natural logarithm, and powers."""

import math

from ..codegen.control import Variable, while_loop
from ..codegen.values import (
    F32,
    F64,
    I32,
    Value,
    alike,
    any_lane,
    constant,
    intrinsic,
    where,
)
from .exponential import LN2, exp
from .library import by_lane
from .polynomials import MANTISSA_BITS, multiply_add, polynomial

# How many terms of the series of atanh each kind needs.
_TERMS = {F32: 4, F64: 10}
_LEAST_NORMAL = {F32: 2.0**-126, F64: 2.0**-1022}


def log(x: Value) -> Value:
    """For `x = 2^n * (1 + f)`, this is `n ln(2) + 2 atanh(f / (2 + f))`."""
    kind, mantissa_bits = x.kind, MANTISSA_BITS[x.kind]
    is_subnormal = x < _LEAST_NORMAL[kind]
    normal = where(is_subnormal, x * 2.0**mantissa_bits, x).bits
    exponent = (normal - constant(math.sqrt(0.5), kind).bits).shift_signed(mantissa_bits)
    fraction = (normal - (exponent << mantissa_bits)).view(kind) - 1
    twos = exponent.to(I32).to(kind, signed=True)
    twos = where(is_subnormal, twos - mantissa_bits, twos)

    ratio = fraction / (fraction + 2)
    square = ratio * ratio
    series = square * polynomial(square, [2 / (2 * k + 3) for k in range(_TERMS[kind])])
    high, low = LN2[kind]
    small = multiply_add(ratio, series - fraction, twos * low) + fraction
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), multiply_add(twos, high, small), special)


def log1p(x: Value) -> Value:
    """The logarithm of the rounded sum, corrected for what the rounding lost."""
    total = 1 + x
    correction = where((total > 0) & (total < math.inf), (x - (total - 1)) / total, 0)
    return intrinsic("copysign", log(total) + correction, x)


def power(x: Value, y: Value) -> Value:
    """For floats, this is C's `pow`."""
    if not x.is_float:
        return _integer_power(x, y)
    result = by_lane("pow", x, y) if x.kind == F64 else _power_in_float64(x, y)
    return where(y.equals(0) | x.equals(1), 1, result)


def _power_in_float64(x: Value, y: Value) -> Value:
    magnitude = exp(y.to(F64) * log(abs(x).to(F64))).to(F32)
    magnitude = where(x.equals(-1) & y.equals(y), 1, magnitude)
    is_whole = intrinsic("trunc", y).equals(y)
    is_odd = is_whole & intrinsic("trunc", y * 0.5).differs(y * 0.5)
    signed = where(is_odd, intrinsic("copysign", magnitude, x), magnitude)
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, signed)


def _integer_power(x: Value, y: Value) -> Value:
    """By repeated squaring. A negative power is 0, unless x is 1 or -1."""
    total, base = Variable(alike(x, 1)[1]), Variable(x)
    exponent = Variable(where(y < 0, y & 1, y))
    with while_loop(lambda: any_lane(exponent.get() > 0)):
        is_odd = (exponent.get() & 1).differs(0)
        total.set(where(is_odd, total.get() * base.get(), total.get()))
        base.set(base.get() * base.get())
        exponent.set(exponent.get() >> 1)
    return where((y < 0) & abs(x).differs(1), 0, total.get())
