"""Means and variances, which are taken in float64."""

import math
from dataclasses import dataclass

import numpy as np

from .... import ops
from ....ops.formats import FLOAT64, FLOATS, working_dtype
from ....ops.layout import with_length
from ....registry import Array, DType, Layout, Spec
from ..codegen.control import WIDE
from ..codegen.launch import Run
from ..codegen.values import F64, Value, is_finite, where
from ..declaration import kernel
from ..nests import Accumulator, Lines, Place, along_axis
from ..nests.reducing import first_line, reduce_by_lines

_X = 0


@dataclass(frozen=True)
class Mean:
    """The sum of each line, divided by the recipe's parameter."""

    def emit(self, lines: Lines) -> None:
        lines.start.write(-1, _sum(lines, _X) / lines.constant(0))


def _sum(lines: Lines, array: int) -> Value:
    total = Accumulator(lines)
    lines.each(lambda place: total.include(place, place.read(array, F64)))
    return total.result()


@kernel(ops.reduce_mean, FLOATS)
def reduce_mean(x: Layout, *, axis: tuple[int, ...], keepdims: bool, out: Spec) -> Run:
    if not x.size:
        return lambda _, out: out.fill(math.nan)
    return reduce_by_lines(Mean(), x, axis, FLOAT64, out.dtype, x.size // out.size)


def mean_and_variance(lines: Lines, lanes: int = WIDE) -> tuple[Value, Value]:
    """Sums of distances from a point among the values lose little to cancellation.

    For float64 that point is the mean. Narrower input has digits to spare, and takes one pass.
    """
    count, origin = lines.length.to(F64), lines.start.read(_X, F64)
    if lines.dtypes[_X] == FLOAT64:
        origin = _sum(lines, _X) / count
    origin = where(is_finite(origin), origin, 0)
    distances, squares = Accumulator(lines), Accumulator(lines)

    def include(place: Place) -> None:
        distance = place.read(_X, F64) - origin
        distances.include(place, distance)
        squares.include_squares(place, distance)

    lines.each(include, lanes)
    shift = distances.result() / count
    return origin + shift, abs(squares.result() / count - shift * shift)


@dataclass(frozen=True)
class Moments:
    """Of x, or of equal parts of x whose means and variances are the first two arrays."""

    def emit(self, lines: Lines) -> None:
        mean, variance = mean_and_variance(lines)
        if len(lines.dtypes) > 3:
            variance += _sum(lines, 1) / lines.length.to(F64)
        lines.start.write(-2, mean)
        lines.start.write(-1, variance)


def _moments(x: Layout, inputs: int, axes: tuple[int, ...], dtype: DType) -> Run:
    """A function of `inputs` arrays with x's layout, and of the two results."""
    x, axis, others = first_line(x, axes)
    partial = Layout(with_length(x.shape, axis, 1), FLOAT64 if others else dtype)
    first = along_axis(Moments(), [*[x] * inputs, partial, partial], axis, cost=2)
    if not others:
        return first
    rest = _moments(partial, 2, others, dtype)

    def run(*arrays: Array) -> None:
        partials = np.empty((2, partial.size))
        first(*arrays[:inputs], *partials)
        rest(*partials, *arrays[inputs:])

    return run


@kernel(ops.moments, FLOATS)
def moments(x: Layout, *, axis: tuple[int, ...], keepdims: bool) -> Run:
    if not x.size:
        return lambda _, *results: [result.fill(math.nan) for result in results]
    return _moments(x, 1, axis, working_dtype(x.dtype))
