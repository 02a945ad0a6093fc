"""The first step of a tile, which writes one measure for each block to scratch."""

from ..codegen.control import Variable, for_range, if_then, masked_sweep, sweep
from ..codegen.function import in_prologue
from ..codegen.memory import Memory, scratch
from ..codegen.values import (
    I16,
    I32,
    Index,
    Value,
    all_lanes,
    constant,
    is_finite,
    lane_numbers,
    minimum,
    where,
)
from ..formats.stored import Stored
from .measures import Measure
from .rows import Rows
from .tile_size import NARROW_BLOCK
from .tiles import Tile
from .tiling import Tiling
from .wide_blocks import measure_wide

_ROWS_AT_ONCE = 8
_COLUMNS_AT_ONCE = 32


def measure_tile(
    measure: Measure, x: Rows, tile: Tile, tiling: Tiling[Value], width: Index
) -> Memory:
    """The measure of each block, band after band."""
    with in_prologue():
        capacity = tiling.most_blocks + tiling.longest_run
    measured = scratch(measure.kind(x.part.dtype), capacity)

    def take(measure: Measure) -> None:
        if isinstance(width, Value) or width > NARROW_BLOCK:
            measure_wide(measure, x, tile, tiling, width, measured)
        elif width > 1:
            _measure_narrow(measure, x, tile, tiling, width, measured)
        else:
            _measure_columns(measure, x, tile, tiling, measured)

    take(measure)
    if careful := measure.careful(x.part.dtype):
        with if_then(~_are_finite(measured, tile.bands * tile.blocks), likely=False):
            take(careful)
    return measured


def _are_finite(sums: Memory, count: Value) -> Value:
    """Whether all the sums are finite. They come from float32, so their total can't overflow."""
    lanes = 16
    total = Variable(constant(0, sums.kind, lanes))
    sums.store(count, total.get())
    with for_range(0, count, lanes) as at:
        total.set(total.get() + sums.load(at, lanes))
    return all_lanes(is_finite(total.get()))


def _measure_narrow(
    measure: Measure, x: Rows, tile: Tile, tiling: Tiling[Value], width: int, measured: Memory
) -> None:
    """Measure blocks of a few columns, with one block in each lane."""
    with for_range(0, tile.bands) as band:
        totals, first_row = measured.at(band * tile.blocks), band * tiling.block_rows
        with for_range(0, tile.blocks, _COLUMNS_AT_ONCE) as at:
            totals.store(at, constant(0, totals.kind, _COLUMNS_AT_ONCE))
        with for_range(first_row, minimum(first_row + tiling.block_rows, tile.rows)) as row:
            line, whole_blocks = x.row(row), tile.columns // width

            def add(block: Value, parts: list[Value]) -> None:
                total = measure.total([Stored(bits, x.part.dtype) for bits in parts])
                totals.store(block, measure.combine(totals.load(block, total.lanes), total))

            def add_blocks(block: Value, lanes: int) -> None:
                bits = line.load(block * width, lanes * width).bits
                add(block, _columns_of(bits, width))

            sweep(whole_blocks, add_blocks, (16, 1))
            with for_range(whole_blocks * width, tile.columns) as column:
                add(whole_blocks, [line.load(column, 1).bits])


def _columns_of(bits: Value, width: int) -> list[Value]:
    """Vector k has element k of every block. Lanes of 16 bits are shuffled in pairs, for speed."""
    if bits.kind == I16 and width % 2 == 0:
        pairs = _columns_of(bits.view(I32), width // 2)
        return [(pair >> shift).to(I16) for pair in pairs for shift in (0, 16)]
    return [bits.pick(range(k, bits.lanes, width)) for k in range(width)]


def _measure_columns(
    measure: Measure, x: Rows, tile: Tile, tiling: Tiling[Value], measured: Memory
) -> None:
    """Measure blocks of one column. Rows that form one run are measured apart, and then merged."""
    kind, fold = measure.kind(x.part.dtype), tiling.fold
    with for_range(0, tile.bands) as band:
        totals, first_row = measured.at(band * tile.columns), band * tiling.block_rows
        rows, run = minimum(tiling.block_rows, tile.rows - first_row), fold * tile.columns
        with for_range(0, run, _COLUMNS_AT_ONCE) as at:
            totals.store(at, constant(0, kind, _COLUMNS_AT_ONCE))

        step = _ROWS_AT_ONCE * fold
        in_steps = rows - rows % step
        # Rows from far apart make long streams, which the hardware prefetches best unaided.
        apart = in_steps // _ROWS_AT_ONCE

        def add_runs(row: Value, count: int, length: Value) -> None:
            lines = [x.row(first_row + row + k * apart) for k in range(count)]

            def add(at: Value, lanes: int, left: Value | None) -> None:
                total = measure.total([line.load(at, lanes, left, fill=0) for line in lines])
                totals.store(at, measure.combine(totals.load(at, lanes), total))

            masked_sweep(length, add)

        with for_range(0, apart, fold) as row:
            add_runs(row, _ROWS_AT_ONCE, run)
        with for_range(in_steps, rows, fold) as row:
            add_runs(row, 1, minimum(fold, rows - row) * tile.columns)
        with if_then(fold > 1):
            _merge_folds(measure, totals, tile.columns, fold)


def _merge_folds(measure: Measure, totals: Memory, columns: Value, fold: Value) -> None:
    lanes = 8
    with for_range(0, columns, lanes) as at:
        first = totals.load(at, lanes)
        total = Variable(first)
        with for_range(1, fold) as row:
            total.set(measure.combine(total.get(), totals.load(row * columns + at, lanes)))
        # Lanes past the last column belong to the second row of the fold, and are not yet merged.
        inside = lane_numbers(I32, lanes) < (columns - at).to(I32)
        totals.store(at, where(inside, total.get(), first))
