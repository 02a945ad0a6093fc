"""Sine and cosine."""

import math

from ..codegen.control import if_else
from ..codegen.values import F32, F64, Value, any_lane, where
from .library import by_lane
from .polynomials import multiply_add, nearest_whole, polynomial

# Pi in two parts. The first is short, so that its multiples are exact up to the limit below.
_PI = (3.1415926534682512, 1.2154201013012384e-10)
_LARGEST_REDUCED = 2.0**20
# sin(r) / r as a polynomial in r^2, for |r| up to pi / 2.
_SERIES = (1, -0.16666667, 0.0083333505, -0.00019843095, 2.7627211e-06, -2.55069e-08)


def sin(x: Value) -> Value:
    return _with_library("sin", x, half_turns=0)


def cos(x: Value) -> Value:
    return _with_library("cos", x, half_turns=0.5)


def _with_library(function: str, x: Value, half_turns: float) -> Value:
    if x.kind == F64:
        return by_lane(function, x)
    is_huge, usual = abs(x) > _LARGEST_REDUCED, _shifted_sine(x.to(F64), half_turns).to(F32)
    return if_else(
        ~any_lane(is_huge), lambda: usual, lambda: where(is_huge, by_lane(function, x), usual)
    )


def _shifted_sine(x: Value, half_turns: float) -> Value:
    """`sin(x + half_turns * pi)`, in float64 but only as accurate as float32 needs."""
    nearest = nearest_whole(x + half_turns * math.pi, 1 / math.pi)
    multiple = nearest.number - half_turns
    rest = multiply_add(multiple, -_PI[1], multiply_add(multiple, -_PI[0], x))
    sine = rest * polynomial(rest * rest, _SERIES)
    return (sine.bits ^ (nearest.integer << 63)).view(F64)
