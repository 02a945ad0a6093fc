"""Correctly rounded float32 division without the divider, which is four times as slow."""

from ..codegen.values import Value, intrinsic

# For divisors in this range, the residual of any quotient from 2^-30 up is too large to underflow.
_LEAST_DIVISOR, _GREATEST_DIVISOR = 2.0**-70, 2.0**40


def divide(x: Value, divisor: Value, reciprocal: Value) -> Value:
    """`x / divisor`, given `1 / divisor`: one product, corrected by its residual.

    Short of underflow this is exact for every pair of mantissas, as tests/compiled/test_division.py
    proves. A quotient that is infinite, or within a step of it, may come out as NaN.
    """
    estimate = x * reciprocal
    # With these signs, a zero keeps its own.
    excess = intrinsic("fma", estimate, divisor, -x)
    return intrinsic("fma", -excess, reciprocal, estimate)


def suits_quantizing(scale: Value) -> Value:
    """Whether `divide` can err only in quotients that are far too small to count in any code."""
    return (scale >= _LEAST_DIVISOR) & (scale <= _GREATEST_DIVISOR)


def suits_any_quotient(divisor: int) -> bool:
    """Residuals of a small odd divisor never underflow, and its quotients are far from ties."""
    return divisor % 2 == 1 and divisor < 1 << 20
