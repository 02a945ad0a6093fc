"""What a kernel sees of its lines, whether a vector lies along one line or across several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import add
from typing import Protocol

from ....registry import DType
from ..codegen.control import WIDE, Variable, for_range
from ..codegen.values import (
    F64,
    Kind,
    Order,
    Value,
    constant,
    intrinsic,
    lane_numbers,
    minimum,
    pairwise,
    word,
)
from ..formats.decode import decode
from ..formats.encode import Encoding, encode
from ..formats.stored import Stored, best_order, working_kind
from .nest import Nest
from .spans import NARROW, Cursor, Spacing, Span, each_span, prefetch

# The hardware does not foresee a walk across long rows.
_ROWS_AHEAD = 8


@dataclass(frozen=True)
class Place:
    """A vector's worth of elements of each array. Arrays are known by their positions."""

    span: Span
    cursors: Sequence[Cursor]
    dtypes: Sequence[DType]
    order: Order = None
    depth: Value | None = None  # how far along their lines the elements are, if side by side

    def load(self, array: int) -> Stored:
        bits = self.span.load(self.cursors[array])
        return Stored(bits.arranged(self.order), self.dtypes[array])

    def store(self, array: int, bits: Value) -> None:
        self.span.store(self.cursors[array], bits)

    def read(self, array: int, kind: Kind = None) -> Value:
        """The elements as floats, by default of the kind that the first array is computed in."""
        return decode(self.load(array), kind or working_kind(self.dtypes[0]))

    def write(self, array: int, values: Value) -> None:
        self.store(array, encode(values, Encoding(self.dtypes[array])))

    def positions(self, kind: Kind) -> Value:
        """Each element's index in its line."""
        if self.depth is not None:
            return self.depth.to(kind).repeat(self.span.lanes)
        start = word(self.span.start).to(kind)
        return start if self.span.lanes == 1 else start + lane_numbers(kind, self.span.lanes)


@dataclass(frozen=True)
class Lines:
    """The lines of one task: a single one, or those that lie side by side in the span `across`.

    A value for each line is a scalar in the first case and a vector in the second, so the same
    arithmetic serves both.
    """

    cursors: Sequence[Cursor]
    dtypes: Sequence[DType]
    length: Value
    parameters: Sequence[Value]
    across: Span | None = None
    strides: Sequence[Value] = ()  # along the lines, when they lie side by side

    @property
    def start(self) -> Place:
        """The first element of each line, which is also where a line's single result goes."""
        return Place(self.across or Span(0, 1), self.cursors, self.dtypes)

    def at(self, depth: Value) -> Place:
        """The elements that lie so far along lines that are side by side or serial."""
        cursors = [x.after(depth * k) for x, k in zip(self.cursors, self.strides, strict=True)]
        return Place(self.start.span, cursors, self.dtypes, depth=depth)

    def each(self, visit: Callable[[Place], None], lanes: int = WIDE) -> None:
        """Visit every element. `lanes` is as in `each_span`."""
        if self.across is not None:
            with for_range(0, self.length) as depth:
                place = self.at(depth)
                if self.across.lanes > 1 and place.cursors[0].spacing is Spacing.ADJACENT:
                    later = place.cursors[0].memory.after(_ROWS_AHEAD * self.strides[0])
                    prefetch(later, self.across.lanes)
                visit(place)
            return
        *sources, _ = pairs = list(zip(self.dtypes, self.cursors, strict=True))
        walked = [dtype for dtype, cursor in sources if cursor.spacing is not Spacing.REPEATED]
        wide_order = best_order(walked, pairs[-1][0])

        def visit_span(span: Span) -> None:
            order = wide_order if span.lanes == WIDE else None
            visit(Place(span, self.cursors, self.dtypes, order))

        each_span(self.length, visit_span, lanes)

    def constant(self, index: int) -> Value:
        """A parameter that was given as a float."""
        return self.parameters[index].view(F64)


class Accumulator:
    """Combines the elements of each line, in an order that depends only on the shapes."""

    def __init__(
        self,
        lines: Lines,
        kind: Kind = F64,
        combine: Callable[[Value, Value], Value] = add,
        identity: float = 0,
    ) -> None:
        self._is_across, self._combine, self._identity = lines.across is not None, combine, identity
        self._total = Variable(
            constant(identity, kind, lines.across.lanes if lines.across else NARROW)
        )

    def include(self, place: Place, terms: Value) -> None:
        """Terms of a narrower kind are combined with each other before they are widened."""
        total = self._total.get()
        if not self._is_across:
            terms = pairwise(self._combine, self._parts(place, terms))
        self._total.set(self._combine(total, terms.to(total.kind, signed=True)))

    def include_squares(self, place: Place, values: Value) -> None:
        """For a sum, add the squares of the values."""
        first, *others = [values] if self._is_across else self._parts(place, values)
        chain = first * first
        for part in others:
            chain = intrinsic("fmuladd", part, part, chain)
        self._total.set(self._total.get() + chain.to(self._total.get().kind))

    def _parts(self, place: Place, terms: Value) -> list[Value]:
        return place.span.keep(terms, self._identity).unordered.split(NARROW)

    def result(self) -> Value:
        total = self._total.get()
        while total.lanes > 1 and not self._is_across:
            total = self._combine(*total.split(total.lanes // 2))
        return total


class LineRecipe(Protocol):
    """A frozen record that writes the arithmetic of some lines. Its fields identify the code."""

    def __hash__(self) -> int: ...

    def emit(self, lines: Lines, /) -> None: ...


@dataclass(frozen=True)
class LineLoop:
    """A nest whose tasks are lines, or pieces of lines.

    Its counters are how far along the line the piece starts, and the number of the first line.
    Its parameters are the lengths of a line and of a piece, the number of lines side by side, each
    array's stride along a line, each array's stride between lanes, and then the recipe's own.
    """

    recipe: LineRecipe
    dtypes: tuple[DType, ...]
    spacings: tuple[Spacing, ...]
    lanes_across: int  # 0 if a vector lies along one line

    def emit(self, nest: Nest) -> None:
        length, piece, width, *rest = nest.parameters
        arrays = len(self.dtypes)
        along, across, own = rest[:arrays], rest[arrays : 2 * arrays], rest[2 * arrays :]
        with nest.each_task() as task:
            start, first_line = task.counters
            cursors = list(map(Cursor, task.arrays, self.spacings, across))
            span, lanes = None, self.lanes_across
            if lanes:
                span = Span(0, lanes, minimum(width - first_line, lanes) if lanes > 1 else None)
            count = minimum(length - start, piece)
            self.recipe.emit(Lines(cursors, self.dtypes, count, own, span, along))
