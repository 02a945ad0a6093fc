"""The reference functions that NumPy lacks, or has with other values than PyTorch's."""

import math
from functools import cache

import numpy as np

from ...registry import Array

# From here on, erf is 1 in float64.
_ERF_LIMIT = 6
_ERF_POINTS_PER_UNIT = 256
_ERF_TERMS = 8


def erf(x: Array) -> Array:
    """The error function of float64 values, from its Taylor series at the table's point below."""
    magnitude = np.minimum(np.abs(x), _ERF_LIMIT)
    point = (np.nan_to_num(magnitude) * _ERF_POINTS_PER_UNIT).astype(np.intp)
    distance = magnitude - point / _ERF_POINTS_PER_UNIT
    total = np.zeros_like(distance)
    for coefficients in _erf_series()[::-1]:
        total = total * distance + coefficients.take(point)
    return np.asarray(np.copysign(total, x))


@cache
def _erf_series() -> list[Array]:
    """For each power of the distance, its coefficient at each of the table's points."""
    points = np.arange(_ERF_LIMIT * _ERF_POINTS_PER_UNIT + 1) / _ERF_POINTS_PER_UNIT
    series = [np.array([math.erf(point) for point in points])]
    # The derivatives follow the recurrence of the Hermite polynomials.
    previous, derivative = np.zeros_like(points), 2 / math.sqrt(math.pi) * np.exp(-(points**2))
    for order in range(1, _ERF_TERMS):
        series.append(derivative / math.factorial(order))
        previous, derivative = derivative, -2 * (points * derivative + (order - 1) * previous)
    return series


def power(x: Array, y: Array) -> Array:
    """`x ** y`. An integer to a negative power is 0, unless it is 1 or -1."""
    if x.dtype.kind == "f":
        # NumPy takes a square root for a repeated exponent of 0.5, which differs at -inf and -0.
        # Whether a signalling NaN spoils a result of 1 depends on the machine.
        return np.where((x == 1) | (y == 0), 1, np.power(x, y.copy()))
    negative = y < 0
    return np.where(negative & (np.abs(x) != 1), 0, np.power(x, np.where(negative, y & 1, y)))


def remainder(x: Array, y: Array) -> Array:
    """The remainder with y's sign. Unlike NumPy's, a remainder of zero keeps x's sign."""
    rest = np.fmod(x, y)
    return np.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def sign(x: Array) -> Array:
    """-1, 0 or 1. Unlike NumPy's, it is 0 for NaN."""
    return np.asarray((x > 0).astype(x.dtype) - (x < 0))
