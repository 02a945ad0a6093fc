"""The steps that all the functions share: polynomials, and rounding to a whole number."""

from collections.abc import Sequence
from typing import NamedTuple

from ..codegen.values import F32, F64, Number, Value, alike, constant, intrinsic

MANTISSA_BITS = {F32: 23, F64: 52}


def multiply_add(first: Value, second: Number, addend: Number) -> Value:
    """`first * second + addend`, which is rounded once where the CPU can do that."""
    return intrinsic("fmuladd", first, second, addend)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients start with the constant term."""
    total = alike(x, coefficients[-1])[1]
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


class Whole(NamedTuple):
    """A whole number as a float, and as an integer of the same width."""

    number: Value
    integer: Value


def nearest_whole(x: Value, factor: float) -> Whole:
    """Round `x * factor`, which must be below 2^22, by adding a number that has no fraction."""
    shift = 1.5 * 2.0 ** MANTISSA_BITS[x.kind]
    shifted = multiply_add(x, factor, shift)
    return Whole(shifted - shift, shifted.bits - constant(shift, x.kind).bits)
