"""Quotients that are rounded down, and remainders, of floats and of signed integers."""

from ..codegen.values import Value, intrinsic, where
from .library import by_lane


def fmod(x: Value, y: Value) -> Value:
    """The remainder that has x's sign."""
    if x.is_float:
        return by_lane("fmod", x, y)
    rest = abs(x) % _divisor(y)
    return where(x < 0, -rest, rest)


def remainder(x: Value, y: Value) -> Value:
    """The remainder that has y's sign."""
    rest = fmod(x, y)
    return where(_has_other_sign(rest, y), rest + y, rest)


def floor_divide(x: Value, y: Value) -> Value:
    """As in Python, a float quotient is the one that goes with the exact remainder."""
    rest = fmod(x, y)
    if not x.is_float:
        size = abs(x) // _divisor(y)
        quotient = where((x ^ y) < 0, -size, size)
        return where(_has_other_sign(rest, y), quotient - 1, quotient)
    quotient = (x - rest) / y
    quotient = where(_has_other_sign(rest, y), quotient - 1, quotient)
    whole = intrinsic("floor", quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    whole = where(quotient.equals(0), intrinsic("copysign", quotient, x / y), whole)
    return where(y.equals(0), x / y, whole)


def _divisor(y: Value) -> Value:
    """Dividing by zero would end the process, and lanes that hold no element are zero."""
    return where(y.equals(0), 1, abs(y))


def _has_other_sign(rest: Value, y: Value) -> Value:
    return rest.differs(0) & ((rest < 0) ^ (y < 0))
