"""The routines that copy between a matrix and rows of float32 in scratch memory."""

import math
from dataclasses import dataclass
from functools import cache

from ....ops.formats import BOOL
from ....registry import DType
from ..codegen.control import for_range
from ..codegen.cpu import CPU
from ..codegen.jit import address_of
from ..codegen.memory import Memory
from ..codegen.values import F32, I32, Value, constant, minimum, where, word
from ..formats.decode import decode
from ..formats.encode import Encoding, encode
from ..formats.stored import Stored, storage_kind
from ..nests.spans import Cursor, Spacing, Span, each_partial_span, each_span
from .matrices import Arguments, Matrix

# The float32 lanes of one register.
LANES = CPU.register_bytes // 4
_ROWS_AHEAD = 16


def packer(dtype: DType, row_stride: int, column_stride: int, *, paired: bool = False) -> int:
    """The address of the `Pack` routine for a matrix with these strides."""
    size, spacing = dtype.itemsize, Spacing.STRIDED
    if column_stride in (0, size):
        spacing = Spacing.ADJACENT if column_stride else Spacing.REPEATED
    return _packer(
        dtype, None if spacing is Spacing.STRIDED and row_stride == size else spacing, paired
    )


@cache
def _packer(dtype: DType, spacing: Spacing | None, paired: bool) -> int:
    return address_of(Pack(dtype, spacing, paired))


@cache
def unpacker(dtype: DType, *, by_columns: bool) -> int:
    return address_of(Unpack(dtype, by_columns))


def as_floats(x: Stored) -> Value:
    """Bool is a mask, which stands for 0 where it is true, and else for minus infinity."""
    if x.dtype != BOOL:
        return decode(x)
    return where(x.bits.equals(0), constant(-math.inf, F32), 0)


@dataclass(frozen=True)
class Pack:
    """Takes a matrix, scratch memory, and the pitch of its rows. It may fill whole square blocks.

    `spacing` is that along a row, or None for a matrix whose columns hold adjacent elements. If
    `paired`, a word holds the bfloat16 of two neighbouring rows, or of the last row and of 0.
    """

    dtype: DType
    spacing: Spacing | None
    paired: bool

    def emit(self, address: Value, _second: Value, _third: Value) -> None:
        arguments = Arguments(address)
        source = arguments.matrix(storage_kind(self.dtype))
        words, pitch = arguments.memory(F32), arguments.value()
        if self.spacing is None:
            self._by_columns(source.transposed(), words, pitch)
        else:
            self._by_rows(source, self.spacing, words, pitch)

    def _by_columns(self, lines: Matrix, words: Memory, pitch: Value) -> None:
        with (
            for_range(0, lines.rows, LANES) as column,
            each_partial_span(lines.columns, LANES << self.paired) as span,
        ):
            square = words.at((word(span.start) >> int(self.paired)) * pitch + column)
            with for_range(0, LANES) as line:
                square.store(line * pitch, self._words(span.load(Cursor(lines.row(column + line)))))
            _transpose(square, pitch)

    def _by_rows(self, source: Matrix, spacing: Spacing, words: Memory, pitch: Value) -> None:
        step = 2 if self.paired else 1
        with for_range(0, source.rows, step) as row:
            lines = [
                Cursor(source.row(row + k), spacing, source.column_stride) for k in range(step)
            ]

            def copy(span: Span) -> None:
                for line in lines:
                    line.element(span.start).after(_ROWS_AHEAD * source.row_stride).prefetch(0)
                bits = span.load(lines[0])
                if self.paired:
                    below = where(row + 1 < source.rows, span.load(lines[1]), 0)
                    bits = bits.to(I32) | (below.to(I32) << 16)
                words.store(row // step * pitch + span.start, self._words(bits))

            each_span(source.columns, copy, LANES if spacing is Spacing.ADJACENT else 0, LANES)

    def _words(self, bits: Value) -> Value:
        return bits.view(F32) if self.paired else as_floats(Stored(bits, self.dtype))


@dataclass(frozen=True)
class Unpack:
    """Takes what `Pack` does, and rounds the scratch memory into the matrix. That may spoil it.

    The matrix has adjacent elements along its rows, or else `by_columns`.
    """

    dtype: DType
    by_columns: bool

    def emit(self, address: Value, _second: Value, _third: Value) -> None:
        arguments = Arguments(address)
        target = arguments.matrix(storage_kind(self.dtype))
        sums, pitch = arguments.memory(F32), arguments.value()

        def store(span: Span, line: Memory, values: Memory) -> None:
            span.store(Cursor(line), encode(values.load(0, LANES), Encoding(self.dtype)))

        if not self.by_columns:
            with for_range(0, target.rows) as row, each_partial_span(target.columns, LANES) as span:
                store(span, target.row(row), sums.at(row * pitch + span.start))
            return
        lines = target.transposed()
        with (
            for_range(0, lines.rows, LANES) as column,
            each_partial_span(lines.columns, LANES) as span,
        ):
            square = sums.at(pitch * span.start + column)
            _transpose(square, pitch)
            with for_range(0, minimum(lines.rows - column, LANES)) as line:
                store(span, lines.row(column + line), square.at(line * pitch))


def _transpose(square: Memory, pitch: Value) -> None:
    """Transpose a square in place, by exchanging ever smaller blocks across the diagonal."""
    lines = [square.at(pitch * k) for k in range(LANES)]
    rows = [line.load(0, LANES) for line in lines]
    for distance in (LANES >> shift for shift in range(1, LANES.bit_length())):
        firsts = [lane + LANES - distance if lane & distance else lane for lane in range(LANES)]
        for k in (k for k in range(LANES) if not k & distance):
            upper, lower = rows[k], rows[k + distance]
            rows[k] = upper.pick(firsts, lower)
            rows[k + distance] = upper.pick([lane + distance for lane in firsts], lower)
    for line, row in zip(lines, rows, strict=True):
        line.store(0, row)
