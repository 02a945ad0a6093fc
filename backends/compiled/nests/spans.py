"""Loads and stores of a vector's worth of elements, which may be strided or fewer than fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum

from ..codegen.control import WIDE, for_range, if_else, if_then
from ..codegen.cpu import CPU
from ..codegen.memory import CACHE_LINE, Memory, scratch
from ..codegen.values import (
    I32,
    Index,
    Number,
    Value,
    constant,
    lane_numbers,
    minimum,
    where,
    word,
)
from ..loops.gather import every_other

# The lanes of the vectors that finish a line.
NARROW = WIDE // 4


class Spacing(IntEnum):
    """How far apart the elements of neighbouring lanes lie. Each has code of its own."""

    ADJACENT = 0
    REPEATED = 1
    ALTERNATE = 2  # every other element
    STRIDED = 3


def spacing_of(stride: int, itemsize: int) -> Spacing:
    if stride == itemsize:
        return Spacing.ADJACENT
    if stride == 2 * itemsize:
        return Spacing.ALTERNATE
    return Spacing.STRIDED if stride else Spacing.REPEATED


@dataclass(frozen=True)
class Cursor:
    """An array's elements from some address on, `stride` bytes apart."""

    memory: Memory
    spacing: Spacing = Spacing.ADJACENT
    stride: Index = 0

    def element(self, index: Index) -> Memory:
        if self.spacing is Spacing.ADJACENT:
            return self.memory.at(index)
        return self.memory.after(word(index) * self.stride)

    def after(self, offset_in_bytes: Index) -> "Cursor":
        return replace(self, memory=self.memory.after(offset_in_bytes))


@dataclass(frozen=True)
class Span:
    """`lanes` elements from `start` on. With a `count`, only so many exist, and at least one."""

    start: Index
    lanes: int
    count: Value | None = None

    def keep(self, values: Value, others: Number) -> Value:
        """The values, with `others` in the lanes that hold no element."""
        if self.count is None:
            return values
        return where(lane_numbers(I32, self.lanes) < self.count.to(I32), values, others)

    def load(self, cursor: Cursor) -> Value:
        """The elements. Lanes that hold none are zero, unless the element is repeated."""
        if cursor.spacing is Spacing.REPEATED:
            return cursor.memory.load().repeat(self.lanes)
        first = cursor.element(self.start)
        if cursor.spacing is Spacing.ALTERNATE and self.count is None:
            return every_other(first, word(0), self.lanes)
        if cursor.spacing is Spacing.ALTERNATE and self.lanes < WIDE and _has_masks(first):
            with_gaps = first.load_first(0, 2 * self.lanes, word(2 * self._elements - 1), 0)
            return with_gaps.pick(range(0, with_gaps.lanes, 2))
        if cursor.spacing is not Spacing.ADJACENT and self.lanes > 1:
            return self._load_by_lane(cursor)
        if self.count is None:
            return first.load(0, self.lanes)
        if _has_masks(first):
            return first.load_first(0, self.lanes, self.count, 0)
        is_full = self.count.equals(self.lanes)
        return if_else(
            is_full, lambda: first.load(0, self.lanes), lambda: self._load_by_lane(cursor)
        )

    def store(self, cursor: Cursor, values: Value) -> None:
        values, first = values.repeat(self.lanes).arranged(None), cursor.element(self.start)
        if cursor.spacing is not Spacing.ADJACENT and self.lanes > 1:
            self._store_by_lane(cursor, values)
        elif self.count is None:
            first.store(0, values)
        elif _has_masks(first):
            first.store_first(0, values, self.count)
        else:
            with if_then(self.count.equals(self.lanes)):
                first.store(0, values)
            with if_then(self.count < self.lanes):
                self._store_by_lane(cursor, values)

    def _load_by_lane(self, cursor: Cursor) -> Value:
        buffer = scratch(cursor.memory.kind, self.lanes)
        if self.count is not None:
            buffer.store(0, constant(0, buffer.kind, self.lanes))
        with for_range(0, self._elements) as lane:
            buffer.store(lane, cursor.element(lane + self.start).load())
        return buffer.load(0, self.lanes)

    def _store_by_lane(self, cursor: Cursor, values: Value) -> None:
        buffer = scratch(cursor.memory.kind, self.lanes)
        buffer.store(0, values)
        with for_range(0, self._elements) as lane:
            cursor.element(lane + self.start).store(0, buffer.load(lane))

    @property
    def _elements(self) -> Index:
        return self.lanes if self.count is None else self.count


def prefetch(memory: Memory, count: int) -> None:
    """Ask for the cache lines of some adjacent elements, which need not exist."""
    for offset in range(0, count * memory.itemsize, CACHE_LINE):
        memory.after(offset).prefetch(0)


def _has_masks(memory: Memory) -> bool:
    """Whether the CPU can load and store some lanes of this width and leave the others alone."""
    return memory.itemsize <= 8 and CPU.has("avx512bw" if memory.itemsize < 4 else "avx")


def each_span(
    length: Value, visit: Callable[[Span], None], lanes: int = WIDE, tail: int = NARROW
) -> None:
    """Cover a line with full spans of `lanes`, and what is left with partial spans of `tail`.

    Code that is long to compile can ask for no full spans, with 0 lanes, and is then written once.
    """
    done: Index = 0
    if lanes:
        done = length & -lanes
        with for_range(0, done, lanes) as start:
            visit(Span(start, lanes))
    if lanes != 1:
        with each_partial_span(length, tail, done) as span:
            visit(span)


@contextmanager
def each_partial_span(length: Value, lanes: int, first: Index = 0) -> Iterator[Span]:
    """A loop over spans that may each be the last."""
    with for_range(first, length, lanes) as start:
        yield Span(start, lanes, minimum(length - start, lanes))
