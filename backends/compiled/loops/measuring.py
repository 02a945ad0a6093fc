"""The first step of a tile: one measure for each block, into scratch."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..codegen.control import Variable, for_range, if_then, masked_sweep, sweep
from ..codegen.cpu import CPU
from ..codegen.function import in_prologue
from ..codegen.memory import Memory, scratch
from ..codegen.values import (
    FLOAT32_LANES,
    I16,
    I32,
    Index,
    Kind,
    Value,
    all_lanes,
    constant,
    integer,
    is_finite,
    lane_numbers,
    minimum,
    pairwise,
    where,
)
from ..codegen.values import width as width_of
from ..formats.stored import Stored
from .interleaving import each_piece
from .measures import Measure, Peak
from .rows import Rows
from .tile_size import NARROW_BLOCK
from .tiles import Tile, ceiling
from .tiling import Tiling

# More would ask memory for too many lines in one burst.
_BYTES_AT_ONCE = 512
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
            _measure_wide(measure, x, tile, tiling, width, measured)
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
    """For sums of float32 in float64, which can't overflow in being added up."""
    lanes = 16
    total = Variable(constant(0, sums.kind, lanes))
    sums.store(count, total.get())
    with for_range(0, count, lanes) as at:
        total.set(total.get() + sums.load(at, lanes))
    return all_lanes(is_finite(total.get()))


def _measure_narrow(
    measure: Measure, x: Rows, tile: Tile, tiling: Tiling[Value], width: int, measured: Memory
) -> None:
    """Blocks of a few columns, one block in each lane."""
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
    """For each k, element k of every block. Shuffling 16-bit lanes is slow, so they go in pairs."""
    if bits.kind == I16 and width % 2 == 0:
        pairs = _columns_of(bits.view(I32), width // 2)
        return [(pair >> shift).to(I16) for pair in pairs for shift in (0, 16)]
    return [bits.pick(range(k, bits.lanes, width)) for k in range(width)]


def _measure_columns(
    measure: Measure, x: Rows, tile: Tile, tiling: Tiling[Value], measured: Memory
) -> None:
    """Blocks one column wide. Rows that are folded into one run are added up apart, then merged."""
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


def _measure_wide(
    measure: Measure, x: Rows, tile: Tile, tiling: Tiling[Value], width: Index, measured: Memory
) -> None:
    """Wider blocks. Each is first condensed to one vector, and several are finished together."""
    kind = measure.kind(x.part.dtype)
    lanes = _partial_lanes(kind, width)
    at_once = 8 if width_of(kind) == 64 else FLOAT32_LANES
    step = at_once * (2 if kind == I16 else 1)
    starts, done = range(0, at_once * lanes, step), constant(0)

    if width == lanes and isinstance(measure, Peak):
        # Such blocks are one vector already, so a single row of them needs no scratch.
        done = where(tile.rows.equals(1), tile.columns // width & -at_once, 0)
        with for_range(0, done, at_once) as at:
            vectors = [measure.total([x.load(at * width + k, step)]) for k in starts]
            measured.store(at, _finish(measure, vectors))

    partials = scratch(kind, tiling.most_blocks, lanes)
    with for_range(0, tile.bands) as band:
        first_row, slots = band * tiling.block_rows, partials.at(band * tile.blocks * lanes)
        rows = minimum(tiling.block_rows, tile.rows - first_row)
        with for_range(0, rows, tiling.fold) as row:
            length = minimum(tiling.fold, rows - row) * tile.columns
            run = _Run(measure, x.row(first_row + row), length, lanes, tiling.interleaves)
            _condense_run(run, width, slots, done, row.equals(0))
    with for_range(done, tile.bands * tile.blocks, at_once) as at:
        measured.store(at, _finish(measure, [partials.load(at * lanes + k, step) for k in starts]))


def _partial_lanes(kind: Kind, width: Index) -> int:
    """The lanes of the vector that a block is first condensed to."""
    lanes = {16: 2 * FLOAT32_LANES, 32: FLOAT32_LANES, 64: 8}[width_of(kind)]
    return min(lanes, width) if isinstance(width, int) else lanes


@dataclass(frozen=True)
class _Run:
    measure: Measure
    x: Rows
    length: Value
    lanes: int
    interleaves: Value


def _condense_run(run: _Run, width: Index, slots: Memory, first: Value, is_top: Value) -> None:
    """Add each block from the `first` on to its slot. The top row of a band starts the slots."""
    kept_bits = where(is_top, 0, -1).to(integer(width_of(slots.kind)))

    def condense(block: Value, count: Index) -> None:
        earlier = (slots.load(block * run.lanes, run.lanes).bits & kept_bits).view(slots.kind)
        parts = _condense(run, block * width, count).split(run.lanes)
        slots.store(block * run.lanes, pairwise(run.measure.combine, [earlier, *parts]))

    known = constant(0)
    if isinstance(width, int):
        known = run.length // width
        with for_range(first, known) as block:
            condense(block, width)
    with for_range(known, ceiling(run.length, width)) as block:
        condense(block, minimum(run.length - block * width, width))


def _condense(run: _Run, start: Value, count: Index) -> Value:
    """One vector for `count` elements of a run."""
    measure, x, lanes = run.measure, run.x, max(run.lanes, FLOAT32_LANES)
    at_once = _BYTES_AT_ONCE // x.memory.itemsize
    if isinstance(count, int):
        step = min(count, at_once)
        loads = [x.load(start + at, step) for at in range(0, count, step)]
        return pairwise(measure.combine, [measure.condense(each, lanes) for each in loads])
    total = Variable(constant(0, measure.kind(x.part.dtype), lanes))

    def add(elements: Stored) -> None:
        total.set(measure.combine(total.get(), measure.condense(elements, lanes)))

    with each_piece(count, 2 * at_once, run.interleaves) as (offset, length):

        def add_next(at: Value, step: int) -> None:
            x.prefetch(start + offset + at, step)
            add(x.load(start + offset + at, step))

        sweep(length, add_next, sorted({at_once, lanes * 4, lanes}, reverse=True))
    first, end = start + (count & -lanes), start + count
    if CPU.has_avx512:
        with if_then(first < end):
            add(x.load(first, lanes, end - first, fill=0))
        return total.get()
    with if_then((first < end) & (run.length >= lanes)):
        # Load a whole vector from inside the run, and blank what belongs to other blocks.
        at = minimum(first, run.length - lanes)
        bits = x.load(at, lanes).bits
        lane = lane_numbers(bits.kind, lanes)
        inside = (lane >= (first - at).to(bits.kind)) & (lane < (end - at).to(bits.kind))
        add(Stored(where(inside, bits, 0), x.part.dtype))
    with if_then(run.length < lanes), for_range(first, end) as at:
        bits = x.load(at, 1).bits
        add(Stored(where(lane_numbers(bits.kind, lanes).equals(0), bits, 0), x.part.dtype))
    return total.get()


# Each round halves the lanes that a block has. Until the last, none crosses the middle of a vector.
_ROUNDS = (
    ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]),
    ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)


def _finish(measure: Measure, vectors: list[Value]) -> Value:
    """From the vectors of some blocks to one vector that has a lane for each block."""
    kind = vectors[0].kind
    moved = I32 if kind == I16 else kind  # 16-bit lanes travel in pairs
    rounds: Sequence[tuple[Sequence[int], Sequence[int]]] = _ROUNDS
    if CPU.has_avx512:
        # One instruction takes any lanes of two registers, so each round can pair neighbours.
        both = 2 * vectors[0].lanes * width_of(kind) // width_of(moved)
        rounds = [(range(0, both, 2), range(1, both, 2))] * (len(vectors).bit_length() - 1)
    for picks in rounds:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [
            measure.combine(
                *(a.view(moved).pick(lanes, b.view(moved)).view(kind) for lanes in picks)
            )
            for a, b in pairs
        ]
    (result,) = vectors
    if kind != I16:
        return result
    return measure.combine(result, (result.view(I32) >> 16).view(I16)).view(I32).to(I16)
