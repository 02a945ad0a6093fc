"""A task's rows of weights, with their scales in scratch memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from ..codegen.control import Variable, for_range
from ..codegen.memory import Memory, large_scratch, scratch
from ..codegen.values import F32, I8, I64, Index, Value, minimum, where, word
from ..products.matrices import Matrix, call_routine
from ..products.panels import PANEL_WIDTH
from .codes import HALF_STEP, STEP, Codes, Row

Word = TypeVar("Word")

TASK_ROWS = PANEL_WIDTH


class Blocks(NamedTuple, Generic[Word]):
    """The weights' shape and blocks. It is integers in a plan, and values in the compiled code."""

    rows: Word
    columns: Word
    block_rows: Word
    block_columns: Word
    per_row: Word  # blocks
    shift: Word  # as in `Row`
    scale_size: Word  # in bytes
    pack_scales: Word  # the routines that convert to float32
    pack_zero_points: Word


@dataclass(frozen=True)
class Rows:
    """`count` rows of codes. `places` holds where the scales of each start in `scales`."""

    codes: Memory
    stride: Value
    count: Value
    scales: Memory
    zero_points: Memory
    places: Memory
    shift: Value

    def row(self, index: Index) -> Row:
        """Past the end it is the last row again, so loops need no tails."""
        index = minimum(word(index), self.count - 1)
        place = self.places.load(index)
        codes = self.codes.after(index * self.stride)
        return Row(codes, self.scales.at(place), self.zero_points.at(place), self.shift)


@dataclass(frozen=True)
class RowReader:
    codes: Codes
    blocks: Blocks[Value]
    space: Memory
    share: Value

    def read(self, first: Value, w: Memory, scales: Memory, zero_points: Memory) -> Rows:
        """The rows of the task that starts at row `first`."""
        blocks, places = self.blocks, scratch(I64, TASK_ROWS)
        count = minimum(blocks.rows - first, TASK_ROWS)
        top = first // blocks.block_rows
        place, end = Variable(0), Variable((top + 1) * blocks.block_rows - first)
        with for_range(0, count) as row:
            places.store(row, place.get())
            is_last = end.get().equals(row + 1)
            place.set(place.get() + where(is_last, self._pitch, 0))
            end.set(end.get() + where(is_last, blocks.block_rows, 0))
        height = (first + count - 1) // blocks.block_rows - top + 1
        own_scales, own_zero_points = self.space, self.space.at(self.share)
        self._convert(scales, blocks.scale_size, blocks.pack_scales, top, height, own_scales)
        if self.codes.has_zero_points:
            pack = blocks.pack_zero_points
            self._convert(zero_points, word(1), pack, top, height, own_zero_points)
        stride = self.codes.byte_offset(blocks.columns)
        codes = w.view(I8).after(first * stride)
        return Rows(codes, stride, count, own_scales, own_zero_points, places, blocks.shift)

    @property
    def _pitch(self) -> Value:
        return _pitch(self.codes, self.blocks)

    def _convert(
        self, source: Memory, size: Value, pack: Value, top: Value, height: Value, target: Memory
    ) -> None:
        blocks = self.blocks
        start = source.after(top * blocks.per_row * size)
        run = Matrix(start, word(1), height * blocks.per_row, word(0), size)
        if self.codes.sharing > 1:
            call_routine(pack, run, target, 0)
            return
        # Blocks that don't line up with the steps get a number for each column.
        numbers = self.space.at(2 * self.share)
        call_routine(pack, run, numbers, 0)
        with for_range(0, height) as row, for_range(0, blocks.per_row) as block:
            copies = numbers.load(row * blocks.per_row + block).repeat(HALF_STEP)
            begin = block * blocks.block_columns
            end = minimum(begin + blocks.block_columns, blocks.columns)
            with for_range(begin, end, HALF_STEP) as column:
                target.store(row * self._pitch + column, copies)


def _pitch(codes: Codes, blocks: Blocks[Value]) -> Value:
    return blocks.per_row if codes.sharing > 1 else blocks.columns


@contextmanager
def row_reader(codes: Codes, blocks: Blocks[Value]) -> Iterator[RowReader]:
    share = minimum(blocks.rows, TASK_ROWS) * _pitch(codes, blocks) + 2 * STEP
    shares = 3 if codes.sharing == 1 else 1 + codes.has_zero_points
    with large_scratch(F32, share * (4 * shares)) as space:
        yield RowReader(codes, blocks, space, share)
