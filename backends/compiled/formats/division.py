"""Correctly rounded float32 division by fused multiply-adds, where the divider is too slow."""

from dataclasses import replace

from ..codegen.cpu import CPU
from ..codegen.values import F32, F64, I32, Value, alike, intrinsic, join

# For divisors in this range, the residual of any quotient from 2^-30 up is too large to underflow.
_LEAST_DIVISOR, _GREATEST_DIVISOR = 2.0**-70, 2.0**40
LARGEST_COUNT = 1 << 16
# Intel's divider takes a 512-bit register in parts, so the multipliers alone are quicker there.
_HAS_NARROW_DIVIDER = CPU.has_avx512 and not CPU.amd


def divide(x: Value, divisor: Value, reciprocal: Value) -> Value:
    """`x / divisor`. A quick divider takes half of the lanes, and the multipliers the rest.

    A quotient that is infinite, or within a step of it, may come out as NaN.
    """
    operands = alike(x, divisor, reciprocal)
    if _HAS_NARROW_DIVIDER:
        return corrected_product(*operands)
    first, second = zip(*(each.unordered.split(x.lanes // 2) for each in operands), strict=True)
    quotients = join([first[0] / first[1], corrected_product(*second)])
    return replace(quotients, order=operands[0].order)


def corrected_product(x: Value, divisor: Value, reciprocal: Value) -> Value:
    """Short of underflow, this is `x / divisor` for every pair of mantissas, as a test proves."""
    estimate = x * reciprocal
    # With these signs, a zero keeps its own.
    excess = intrinsic("fma", estimate, divisor, -x)
    return intrinsic("fma", -excess, reciprocal, estimate)


def suits_quantizing(scale: Value) -> Value:
    """Whether `divide` can err only in quotients that round to 0 either way."""
    return (scale >= _LEAST_DIVISOR) & (scale <= _GREATEST_DIVISOR)


def suits_any_quotient(count: Value) -> Value:
    """Whether `divide` is exact down to the least subnormal, for this whole divisor.

    Its residuals are multiples of that subnormal, and if it is odd, no quotient is a tie.
    """
    return (count <= LARGEST_COUNT) & (count.to(I32) & 1).differs(0)


def divide_by_count(x: Value, count: Value) -> Value:
    """`x / count` in two steps, for a whole float64 up to LARGEST_COUNT and x of 2^-90 or more.

    Such a quotient is at least 2^-17 of a step from any tie, and the two parts of the reciprocal
    bring it within 2^-19. The lesser part is positive, so a zero keeps its sign.
    """
    greater = ((1 - 2.0**-23) / count).to(F32)
    lesser = (1 / count - greater.to(F64)).to(F32)
    return intrinsic("fma", x, greater, x * lesser)
