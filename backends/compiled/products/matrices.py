"""Matrices of any strides in compiled code, and copies between them and scratch memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ....registry import DType, Layout
from ..codegen.control import for_range
from ..codegen.cpu import CPU
from ..codegen.memory import Memory
from ..codegen.values import F32, I32, Index, Value, minimum, where, word
from ..formats.decode import decode
from ..formats.encode import Encoding, encode
from ..formats.stored import Stored
from ..nests.spans import Cursor, Spacing, Span, each_partial_span, each_span, spacing_of

# The float32 lanes of one register.
LANES = CPU.register_bytes // 4
_ROWS_AHEAD = 16


class Storage(NamedTuple):
    """What is fixed at compile time of a matrix: how far apart its rows and its columns lie."""

    dtype: DType
    rows: Spacing
    columns: Spacing


def storage_of(dtype: DType, row_stride: int, column_stride: int) -> Storage:
    size = dtype.itemsize
    return Storage(dtype, spacing_of(row_stride, size), spacing_of(column_stride, size))


def transposed(layout: Layout) -> Layout:
    """The layout with its last two axes swapped."""
    shape, strides = layout.shape, layout.strides
    return Layout(shape[:-2] + shape[:-3:-1], layout.dtype, strides[:-2] + strides[:-3:-1])


def matrix_strides(layout: Layout) -> tuple[int, int]:
    """The strides of the last two axes. An axis of one element counts as adjacent."""
    (rows, columns), (down, across) = layout.shape[-2:], layout.strides[-2:]
    size = layout.dtype.itemsize
    return size if rows == 1 else down, size if columns == 1 else across


@dataclass(frozen=True)
class Matrix:
    """Strides are in bytes."""

    memory: Memory
    storage: Storage
    rows: Value
    columns: Value
    row_stride: Value
    column_stride: Value

    def transposed(self) -> "Matrix":
        dtype, rows, columns = self.storage
        storage = Storage(dtype, columns, rows)
        return Matrix(
            self.memory, storage, self.columns, self.rows, self.column_stride, self.row_stride
        )

    def some_rows(self, first: Index, most: Index) -> "Matrix":
        memory = self.memory.after(self.row_stride * first)
        return replace(self, memory=memory, rows=minimum(self.rows - first, most))

    def some_columns(self, first: Index, most: Index) -> "Matrix":
        return self.transposed().some_rows(first, most).transposed()

    def row(self, index: Index) -> Cursor:
        """A row. Past the end it is the last one again, so that loops need no tails."""
        memory = self.memory.after(self.row_stride * minimum(word(index), self.rows - 1))
        return Cursor(memory, self.storage.columns, self.column_stride)

    @property
    def is_column_major(self) -> bool:
        is_spread = self.storage.columns in (Spacing.ALTERNATE, Spacing.STRIDED)
        return is_spread and self.storage.rows is Spacing.ADJACENT


def matrices(
    arrays: Sequence[Memory],
    storages: Sequence[Storage],
    shapes: Sequence[tuple[Value, Value]],
    strides: Sequence[Value],
) -> list[Matrix]:
    """A matrix for each array. `strides` has two entries for each."""
    return [
        Matrix(memory, storages[k], *shapes[k], strides[2 * k], strides[2 * k + 1])
        for k, memory in enumerate(arrays)
    ]


def pack(
    source: Matrix,
    words: Memory,
    pitch: int,
    *,
    paired: bool = False,
    convert: Callable[[Stored], Value] = decode,
) -> None:
    """Copy a matrix to rows of float32, `pitch` elements apart. It may fill whole square blocks.

    If `paired`, a word holds the bfloat16 of two neighbouring rows, or of the last row and of 0.
    """
    step, dtype = 2 if paired else 1, source.storage.dtype

    def as_words(bits: Value) -> Value:
        return bits.view(F32) if paired else convert(Stored(bits, dtype))

    if source.is_column_major:
        lines = source.transposed()
        with (
            for_range(0, source.columns, LANES) as column,
            each_partial_span(source.rows, LANES * step) as span,
        ):
            square = words.at(word(span.start) // step * pitch + column)
            with for_range(0, LANES) as line:
                square.store(line * pitch, as_words(span.load(lines.row(column + line))))
            _transpose(square, pitch)
        return

    with for_range(0, source.rows, step) as row:
        upper, lower = source.row(row), source.row(row + 1)

        def copy(span: Span) -> None:
            for line in (upper, lower)[:step]:
                line.element(span.start).after(_ROWS_AHEAD * source.row_stride).prefetch(0)
            bits = span.load(upper)
            if paired:
                below = where(row + 1 < source.rows, span.load(lower), 0)
                bits = bits.to(I32) | (below.to(I32) << 16)
            words.store(row // step * pitch + span.start, as_words(bits))

        each_span(source.columns, copy, LANES, LANES)


def unpack(sums: Memory, pitch: int, target: Matrix) -> None:
    """Round rows of float32, `pitch` elements apart, into a matrix. This may spoil them."""
    encoding = Encoding(target.storage.dtype)
    if not target.is_column_major:
        with for_range(0, target.rows) as row, each_partial_span(target.columns, LANES) as span:
            span.store(
                target.row(row), encode(sums.load(row * pitch + span.start, LANES), encoding)
            )
        return
    lines = target.transposed()
    with (
        for_range(0, target.columns, LANES) as column,
        each_partial_span(target.rows, LANES) as span,
    ):
        square = sums.at(column + span.start * pitch)
        _transpose(square, pitch)
        with for_range(0, minimum(target.columns - column, LANES)) as line:
            span.store(lines.row(column + line), encode(square.load(line * pitch, LANES), encoding))


def _transpose(square: Memory, pitch: int) -> None:
    """Transpose a square in place, by exchanging ever smaller blocks across the diagonal."""
    size, rows = LANES, [square.load(k * pitch, LANES) for k in range(LANES)]
    for distance in (size >> shift for shift in range(1, size.bit_length())):
        firsts = [lane + size - distance if lane & distance else lane for lane in range(size)]
        for k in (k for k in range(size) if not k & distance):
            upper, lower = rows[k], rows[k + distance]
            rows[k] = upper.pick(firsts, lower)
            rows[k + distance] = upper.pick([lane + distance for lane in firsts], lower)
    for k, row in enumerate(rows):
        square.store(k * pitch, row)
