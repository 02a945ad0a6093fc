"""The greatest and the least elements along axes, and where they lie."""

import math
from dataclasses import dataclass

from .... import ops
from ....ops.dtype_groups import INT64, MODEL_DTYPES
from ....ops.layout import with_length
from ....registry import Layout
from ..codegen.launch import Run
from ..codegen.values import I32, I64, Value, is_nan, maximum, minimum, where, width
from ..declaration import kernel
from ..nests import (
    Accumulator,
    Lines,
    Place,
    along_axis,
    do_nothing,
    from_number,
    to_number,
)
from ..nests.reducing import reduce_by_lines


def _extreme(lines: Lines, greatest: bool) -> Value:
    first = to_number(lines.start.load(0))
    top = math.inf if first.is_float else 2 ** (width(first.kind) - 1) - 1
    combine, identity = (maximum, -top - 1) if greatest else (minimum, top)
    extreme = Accumulator(lines, first.kind, combine, identity)
    # Looking for NaN apart is quicker than carrying it. As an integer, it is the largest magnitude.
    magnitude = Accumulator(lines, first.bits.kind, maximum)

    def include(place: Place) -> None:
        x = to_number(place.load(0))
        extreme.include(place, x)
        if x.is_float:
            magnitude.include(place, abs(x).bits)

    lines.each(include)
    if not first.is_float:
        return extreme.result()
    return where(is_nan(magnitude.result().view(first.kind)), math.nan, extreme.result())


@dataclass(frozen=True)
class Extreme:
    greatest: bool

    def emit(self, lines: Lines) -> None:
        lines.start.store(1, from_number(_extreme(lines, self.greatest), lines.dtypes[1]))


@dataclass(frozen=True)
class PlaceOfExtreme:
    """A second pass finds the first element that equals the extreme, or is NaN."""

    greatest: bool
    is_long: bool  # whether a position needs more than 32 bits

    def emit(self, lines: Lines) -> None:
        extreme, kind = _extreme(lines, self.greatest), I64 if self.is_long else I32
        nowhere = 2 ** (width(kind) - 1) - 1
        first = Accumulator(lines, kind, minimum, nowhere)

        def include(place: Place) -> None:
            x = to_number(place.load(0))
            first.include(
                place, where(x.equals(extreme) | is_nan(x), place.positions(kind), nowhere)
            )

        lines.each(include)
        lines.start.store(1, first.result().to(I64))


def _reduce(x: Layout, axes: tuple[int, ...], greatest: bool) -> Run:
    return reduce_by_lines(Extreme(greatest), x, axes, x.dtype, x.dtype) if x.size else do_nothing


def _find(x: Layout, axis: int, greatest: bool) -> Run:
    shape = x.shape or (1,)
    recipe = PlaceOfExtreme(greatest, shape[axis] >= 1 << 30)
    return along_axis(recipe, [x, Layout(with_length(shape, axis, 1), INT64)], axis, cost=2)


@kernel(ops.reduce_max, MODEL_DTYPES)
def reduce_max(x: Layout, *, axis: tuple[int, ...], keepdims: bool) -> Run:
    return _reduce(x, axis, greatest=True)


@kernel(ops.reduce_min, MODEL_DTYPES)
def reduce_min(x: Layout, *, axis: tuple[int, ...], keepdims: bool) -> Run:
    return _reduce(x, axis, greatest=False)


@kernel(ops.argmax, MODEL_DTYPES)
def argmax(x: Layout, *, axis: int, keepdims: bool) -> Run:
    return _find(x, axis, greatest=True)


@kernel(ops.argmin, MODEL_DTYPES)
def argmin(x: Layout, *, axis: int, keepdims: bool) -> Run:
    return _find(x, axis, greatest=False)
