"""Matrices of any strides in compiled code, and the routines that they are passed to.

A *routine* is compiled by itself and called by its address, so that all the kernels share it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from ....registry import Layout
from ..codegen.memory import Memory, scratch, words
from ..codegen.values import I64, Index, Kind, Value, call, constant, minimum, word
from ..loops.strides import broadcast_strides, merged_axes
from ..nests.nest import Axis


def transposed(layout: Layout) -> Layout:
    """The layout with its last two axes swapped."""
    shape, strides = layout.shape, layout.strides
    return Layout(shape[:-2] + shape[:-3:-1], layout.dtype, strides[:-2] + strides[:-3:-1])


def matrix_strides(layout: Layout) -> tuple[int, int]:
    """The strides of the last two axes. An axis of one element counts as adjacent."""
    (rows, columns), (down, across) = layout.shape[-2:], layout.strides[-2:]
    size = layout.dtype.itemsize
    return size if rows == 1 else down, size if columns == 1 else across


def batch_axes(layouts: Sequence[Layout]) -> tuple[list[Axis], list[tuple[int, int]]]:
    """The leading axes of the last layout, to which all broadcast, and each matrix's strides."""
    shape = layouts[-1].shape
    strides = [broadcast_strides(layout, len(shape)) for layout in layouts]
    leading = merged_axes(shape[:-2], [each[:-2] for each in strides])
    return leading, [(each[-2], each[-1]) for each in strides]


@dataclass(frozen=True)
class Matrix:
    """Strides are in bytes."""

    memory: Memory
    rows: Value
    columns: Value
    row_stride: Value
    column_stride: Value

    def transposed(self) -> "Matrix":
        return Matrix(self.memory, self.columns, self.rows, self.column_stride, self.row_stride)

    def some_rows(self, first: Index, most: Index) -> "Matrix":
        memory = self.memory.after(self.row_stride * first)
        return replace(self, memory=memory, rows=minimum(self.rows - first, most))

    def some_columns(self, first: Index, most: Index) -> "Matrix":
        return self.transposed().some_rows(first, most).transposed()

    def row(self, index: Index) -> Memory:
        """Where a row starts. Past the end it is the last one again, so loops need no tails."""
        return self.memory.after(self.row_stride * minimum(word(index), self.rows - 1))


def read_matrices(
    arrays: Sequence[Memory], shapes: Sequence[tuple[Value, Value]], strides: Sequence[Value]
) -> list[Matrix]:
    """A matrix for each array. `strides` has two entries for each."""
    return [
        Matrix(memory, *shapes[k], strides[2 * k], strides[2 * k + 1])
        for k, memory in enumerate(arrays)
    ]


def call_routine(address: Value, *arguments: Matrix | Memory | Index) -> None:
    flat = [each for argument in arguments for each in _as_words(argument)]
    buffer = scratch(I64, len(flat))
    for place, value in enumerate(flat):
        buffer.store(place, value)
    call(address, I64, buffer.address, constant(0), constant(0))


def _as_words(argument: Matrix | Memory | Index) -> list[Value]:
    if isinstance(argument, Matrix):
        sizes = (argument.rows, argument.columns, argument.row_stride, argument.column_stride)
        return [*_as_words(argument.memory), *sizes]
    if isinstance(argument, Memory):
        return [argument.address, *argument.bounds]
    return [word(argument).to(I64)]


class Arguments:
    """Reads what `call_routine` was given, in the same order."""

    def __init__(self, address: Value) -> None:
        self._unread: Iterator[Value] = (words(address).load(place) for place in count())

    def value(self) -> Value:
        return next(self._unread)

    def memory(self, kind: Kind) -> Memory:
        return Memory(self.value(), kind, (self.value(), self.value()))

    def matrix(self, kind: Kind) -> Matrix:
        return Matrix(self.memory(kind), self.value(), self.value(), self.value(), self.value())
