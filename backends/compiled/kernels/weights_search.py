"""The search for scales.

A task is a set of adjacent blocks, one for each lane. Their scales are worked out side by side, and
each candidate takes one pass over their elements, which stay in cache.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Generic, NamedTuple

import numpy as np

from .... import ops
from ....ops.formats import BLOCK_INPUTS, E8M0, FLOAT32, INTEGER_FORMATS, bits_dtype, largest
from ....ops.layout import block_count
from ....ops.weights.search import LEAST_SCALES, PARTIAL_SUMS, SearchedScales, scale_code_range
from ....registry import Array, DType, Layout
from ..codegen.control import Variable, for_range, if_then
from ..codegen.function import in_prologue
from ..codegen.launch import Run, launcher
from ..codegen.memory import Memory, scratch, words
from ..codegen.pool import Header
from ..codegen.values import (
    F32,
    F64,
    I32,
    I64,
    Index,
    Kind,
    Value,
    clamp,
    constant,
    is_finite,
    maximum,
    minimum,
    where,
)
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, float32_bits, round_to_format
from ..formats.integers import round_even
from ..formats.stored import Stored, storage_kind
from ..loops.strides import contiguous_copy
from ..loops.tiling import Word

# The op's order of summation sets the width. LLVM splits it over narrower registers.
_LANES = PARTIAL_SUMS
# Rows of a block that are this wide get loops of a known length.
_COMPILED_WIDTHS = (16, 32, 64, 128)


class _Parameters(NamedTuple, Generic[Word]):
    """The words of a launch. `offsets` counts the offsets, which come after them."""

    blocks: Word
    blocks_per_band: Word
    block_rows: Word
    block_columns: Word
    offsets: Word
    dst_type_max: Word  # the bits of a float32


class _Blocks:
    """Reduces the elements of each block of a task to one lane."""

    def __init__(
        self, x: Memory, dtype: DType, given: _Parameters[Value], width: int | None
    ) -> None:
        self._x, self._dtype, self._given, self._width = x, dtype, given, width
        self._columns: Index = width or given.block_columns
        self._pitch = given.blocks_per_band * self._columns
        self._starts = scratch(I64, _LANES)

    def select(self, first: Value) -> None:
        """Move to the blocks from `first` on. Lanes past the last block repeat it."""
        given = self._given
        with for_range(0, _LANES) as lane:
            block = minimum(first + lane, given.blocks - 1)
            self._starts.store(lane, block * self._columns)
            with if_then(given.block_rows > 1):
                rows_skipped = block // given.blocks_per_band * (given.block_rows - 1)
                self._starts.store(lane, block * self._columns + rows_skipped * self._pitch)

    def reduce(
        self,
        term: Callable[[Value, Value], Value],
        combine: Callable[[Value, Value], Value],
        kind: Kind,
    ) -> Value:
        """Combine `term(elements, lane of their block)`. A term of zeros must change nothing."""
        partials = scratch(kind, _LANES, _LANES)
        with for_range(0, _LANES) as lane:
            total = Variable(constant(0, kind, _LANES))

            def take(bits: Value) -> None:
                total.set(combine(total.get(), term(decode(Stored(bits, self._dtype)), lane)))

            with for_range(0, self._given.block_rows) as row:
                self._walk_row(self._x.at(self._starts.load(lane) + row * self._pitch), take)
            partials.store(lane * _LANES, total.get())
        vectors = [partials.load(lane * _LANES, _LANES) for lane in range(_LANES)]
        evens, odds = range(0, 2 * _LANES, 2), range(1, 2 * _LANES, 2)
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [combine(a.pick(evens, b), a.pick(odds, b)) for a, b in pairs]
        return vectors[0]

    def _walk_row(self, row: Memory, take: Callable[[Value], None]) -> None:
        if self._width:
            for column in range(0, self._width, _LANES):
                take(row.load(column, _LANES))
            return
        columns = self._given.block_columns
        whole = columns & -_LANES
        with for_range(0, whole, _LANES) as at:
            take(row.load(at, _LANES))
        with if_then(whole < columns):
            take(row.load_first(whole, _LANES, columns - whole, fill=0))


def _raised(values: Value, power: int) -> Value:
    square = values * values
    return square if power == 2 else square * (abs(values) if power == 3 else square)


@dataclass(frozen=True)
class Search:
    """What is fixed at compile time. `width` is None for blocks of any number of columns."""

    source: DType
    dst_type: DType
    scale_dtype: DType
    width: int | None
    power: int

    def emit(self, job: Value, first_task: Value, end_task: Value) -> None:
        with in_prologue():
            launch = words(words(job).load(0)).at(len(Header))
            given = _Parameters(*(launch.load(index) for index in range(len(_Parameters._fields))))

        def array(position: int, kind: Kind, count: Index) -> Memory:
            data = words(words(job).load(position)).view(kind)
            return Memory(data.address, kind, (data.address, data.at(count).address))

        elements = given.blocks * given.block_rows * given.block_columns
        x, tensor_scale = array(1, storage_kind(self.source), elements), array(2, F32, 1).load()
        scales = array(3, storage_kind(self.scale_dtype), given.blocks)
        errors = array(4, F64, given.blocks)
        blocks = _Blocks(x, self.source, given, self.width)
        with for_range(first_task * _LANES, end_task * _LANES, _LANES) as first:
            blocks.select(first)
            offsets = launch.at(len(given))
            scale, error = self._search(blocks, tensor_scale, offsets, given)
            scales.store_first(first, scale, given.blocks - first)
            errors.store_first(first, error, given.blocks - first)

    def _search(
        self, blocks: _Blocks, tensor_scale: Value, offsets: Memory, given: _Parameters[Value]
    ) -> tuple[Value, Value]:
        def candidate(index: Index) -> Value:
            return clamp(first + offsets.load(index).to(I32), *scale_code_range(self.scale_dtype))

        def step_of(codes: Value) -> Value:
            return minimum(self._scale(codes) * tensor_scale, largest(FLOAT32))

        # Read as integers, magnitudes sort as they should, with NaN last.
        peak = blocks.reduce(lambda x, _: abs(x).bits, maximum, I32).view(F32)
        first = self._first_scale(peak / given.dst_type_max.to(I32).view(F32) / tensor_scale)
        best, least = Variable(candidate(0)), Variable(constant(np.inf, F32, _LANES))
        with if_then(given.offsets > 1), for_range(0, given.offsets) as index:
            codes = candidate(index)
            unit = _raised(self._scale(codes) / self._scale(first), self.power)
            cost = self._sum_of_errors(blocks, step_of(codes), self.power) * unit
            best.set(where(cost < least.get(), codes, best.get()))
            least.set(minimum(cost, least.get()))
        step = step_of(best.get())
        error = self._sum_of_errors(blocks, step, 2).to(F64) * (step.to(F64) * step.to(F64))
        nan = np.array(np.nan).astype(self.scale_dtype).view(bits_dtype(self.scale_dtype)).item()
        scale = where(is_finite(peak), best.get(), nan).to(storage_kind(self.scale_dtype))
        return scale, where(is_finite(peak), error, np.nan)

    def _scale(self, codes: Value) -> Value:
        return decode(Stored(codes.to(storage_kind(self.scale_dtype)), self.scale_dtype))

    def _first_scale(self, wanted: Value) -> Value:
        """The code of the least scale that is not below `wanted`, as far as the dtype reaches."""
        wanted = minimum(maximum(wanted, LEAST_SCALES[self.scale_dtype]), largest(self.scale_dtype))
        if self.scale_dtype == E8M0:
            near = wanted.bits >> 23
        else:
            near = encode(wanted, Encoding(self.scale_dtype), has_nans=False).to(I32)
        return near + (self._scale(near) < wanted).to(I32)

    def _sum_of_errors(self, blocks: _Blocks, step: Value, power: int) -> Value:
        """Each block's errors in units of its step, raised to the power and added up."""
        multipliers = scratch(F32, _LANES)
        multipliers.store(0, 1 / step)

        def term(x: Value, lane: Value) -> Value:
            if limits := INTEGER_FORMATS.get(self.dst_type):
                scaled = x * multipliers.load(lane)
                return _raised(scaled - round_even(clamp(scaled, limits.min, limits.max)), power)
            scaled = abs(x * multipliers.load(lane))
            return _raised(scaled - round_to_format(scaled, self.dst_type), power)

        return blocks.reduce(term, add, F32)


@kernel(ops.search_scales, BLOCK_INPUTS)
def search_scales(
    x: Layout,
    tensor_scale: Layout | None,
    *,
    dst_type: DType,
    block_size: tuple[int, int],
    scale_dtype: DType,
    offsets: tuple[int, ...],
    power: int,
    dst_type_max: float,
    out: SearchedScales,
) -> Run:
    if x.size == 0:
        return lambda *arrays: None
    rows, columns = block_size
    width = columns if columns in _COMPILED_WIDTHS else None
    given = _Parameters(
        out.scale.size, out.scale.shape[1], rows, columns, len(offsets), float32_bits(dst_type_max)
    )
    tasks = block_count(given.blocks, _LANES)
    program = Search(x.dtype, dst_type, scale_dtype, width, power)
    search = launcher(program, [*given, *offsets], tasks, x.size * len(offsets))
    no_tensor_scale = () if tensor_scale else (np.ones(1, FLOAT32),)
    is_contiguous = x.contiguous

    def run(values: Array, *others: Array) -> None:
        search(values if is_contiguous else contiguous_copy(values, x), *no_tensor_scale, *others)

    return run
