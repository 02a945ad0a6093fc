"""The numbers at which rounding to a format decides: its values, and the ties between them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...registry import Array, DType
from ..formats import FLOAT_FORMATS, INTEGER_FORMATS


class Grid(NamedTuple):
    """Numbers of both signs in and around a format's range, and the top of that range."""

    points: Array
    top: float

    @property
    def inside(self) -> Array:
        """The points of less magnitude than the top."""
        return self.points[np.abs(self.points) < self.top]


def integer_grid(least: int, most: int) -> Grid:
    """Whole numbers and halves around zero, at both ends of a range, and thinly between."""
    near = np.arange(-6, 7) / 2
    between = np.unique(np.linspace(2 * least, 2 * most, 61).round()) / 2
    halves = np.arange(-8, 8) + 0.5
    return Grid(np.concatenate([near, halves, near + least, near + most, between]), most)


@cache
def grid_of(dtype: DType) -> Grid:
    """For 8 bits or fewer, every value and tie, from under the least to over the largest."""
    if dtype in INTEGER_FORMATS:
        return integer_grid(*INTEGER_FORMATS[dtype][1:])
    format_ = FLOAT_FORMATS[dtype]
    steps = 2 << format_.mantissa_bits
    lowest = int(np.log2(format_.smallest)) - 2
    fractions, exponents = np.arange(min(steps, 32)), np.arange(lowest, format_.emax + 2)
    if format_.bits > 8:
        fractions = np.array([0, 1, 2, 3, steps // 2, steps // 2 + 1, steps - 2, steps - 1])
        least_normal = 1 - format_.bias
        marks = np.array([lowest + 2, least_normal, 0, 5, format_.emax - 1])
        exponents = np.add.outer(marks, np.arange(-2, 3))
    points = np.multiply.outer(1 + fractions / steps, 2.0**exponents).ravel()
    points = points[np.isfinite(points)]
    return Grid(np.concatenate([[0.0, -0.0], points, -points]), format_.max)
