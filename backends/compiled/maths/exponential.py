"""The exponential function, and those that follow from it."""

import math
from dataclasses import replace

from ..codegen.cpu import CPU
from ..codegen.values import (
    F32,
    F64,
    I16,
    I32,
    Value,
    call,
    clamp,
    constant,
    intrinsic,
    join,
    minimum,
    where,
    width,
)
from .polynomials import MANTISSA_BITS, Whole, multiply_add, nearest_whole, polynomial

# The logarithm of 2 in two parts. The first is short, so that its multiples are exact.
LN2 = {
    F32: (0.693359375, -2.1219444005469057e-4),
    F64: (0.6931471803691238, 1.9082149292705877e-10),
}
# (exp(r) - 1 - r) / r^2, for |r| up to ln(2) / 2.
_SERIES = {
    F32: (0.49999997, 0.16666546, 0.041667435, 0.008366272, 0.0013870696),
    F64: tuple(1 / math.factorial(k) for k in range(2, 14)),
}
# 2^r, for |r| up to 1 / 2.
_POWER_OF_TWO = (1, 0.693147, 0.24022247, 0.055507112, 0.009671294, 0.0013269406)
# Beyond these, the result rounds to zero or overflows.
_LOWEST = {F32: -104.0, F64: -746.0}
_HIGHEST = {F32: 89.0, F64: 710.0}
# Beyond this, 1 and exp(x) are so far apart that one of them is lost in their difference.
_FAR_FROM_ZERO = 40.0
_CURRENT_ROUNDING = 4
_AVX512_FLOATS = 16


def exp(x: Value) -> Value:
    return exp_of_nonpositive(minimum(constant(_HIGHEST[x.kind], x.kind), x))


def exp_of_nonpositive(x: Value) -> Value:
    """`exp` without its guard against arguments so large that the result overflows."""
    twos, rest = _reduce(x)
    result = _times_power_of_two(polynomial(rest, (1, 1, *_SERIES[x.kind])), twos)
    return where(x < _LOWEST[x.kind], 0, result)


def quick_exp2(x: Value) -> Value:
    """`2^x` in fewer steps than `exp` takes, for float32 whose result is a normal number."""
    twos = nearest_whole(x, 1)
    return _times_power_of_two(polynomial(x - twos.number, _POWER_OF_TWO), twos)


def expm1(x: Value) -> Value:
    near = intrinsic("copysign", _expm1_near_zero(clamp(x, -_FAR_FROM_ZERO, _FAR_FROM_ZERO)), x)
    return where(x > _FAR_FROM_ZERO, exp(x), near)


def tanh(x: Value) -> Value:
    grown = _expm1_near_zero(minimum(constant(_FAR_FROM_ZERO, x.kind), 2 * abs(x)))
    return intrinsic("copysign", grown / (grown + 2), x)


def _expm1_near_zero(x: Value) -> Value:
    twos, rest = _reduce(x)
    excess = multiply_add(rest * rest, polynomial(rest, _SERIES[x.kind]), rest)
    scale = _power_of_two(twos.integer, x)
    return multiply_add(excess, scale, scale - 1)


def _reduce(x: Value) -> tuple[Whole, Value]:
    """Write x as a multiple of ln(2) and a small rest."""
    twos, (high, low) = nearest_whole(x, 1 / math.log(2)), LN2[x.kind]
    return twos, multiply_add(twos.number, -low, multiply_add(twos.number, -high, x))


def _power_of_two(exponent: Value, like: Value) -> Value:
    mantissa_bits = MANTISSA_BITS[like.kind]
    bias = (1 << (width(like.kind) - mantissa_bits - 2)) - 1
    return ((exponent + bias) << mantissa_bits).view(like.kind)


def _times_power_of_two(x: Value, exponent: Whole) -> Value:
    if CPU.has_avx512 and x.kind == F32 and x.lanes >= _AVX512_FLOATS:
        registers = (each.unordered.split(_AVX512_FLOATS) for each in (x, exponent.number))
        return replace(join(list(map(_scale_register, *registers))), order=x.order)
    # Two steps reach the subnormals and the largest numbers, whose powers of two do not exist.
    half = exponent.integer.shift_signed(1)
    return x * _power_of_two(half, x) * _power_of_two(exponent.integer - half, x)


def _scale_register(x: Value, exponent: Value) -> Value:
    every_lane, rounding = constant(-1, I16), constant(_CURRENT_ROUNDING, I32)
    name = "llvm.x86.avx512.mask.scalef.ps.512"
    return call(name, x.code.type, x, exponent, x, every_lane, rounding)
