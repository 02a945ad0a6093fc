"""Measures blocks that are at least a vector wide."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..codegen.control import Variable, for_range, if_then, sweep
from ..codegen.cpu import CPU
from ..codegen.memory import Memory, scratch
from ..codegen.values import (
    FLOAT32_LANES,
    I16,
    I32,
    Index,
    Kind,
    Value,
    constant,
    integer,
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
from .tiles import Tile, ceiling
from .tiling import Tiling

# Loading more at once would ask memory for too many cache lines in one burst.
_BYTES_AT_ONCE = 512


def measure_wide(
    measure: Measure, x: Rows, tile: Tile, tiling: Tiling[Value], width: Index, measured: Memory
) -> None:
    """Condense each block to one vector, and then reduce several such vectors together."""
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
    """Adjacent elements to measure, and the lanes that each block is condensed to."""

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
        parts = _condense(run, block * width, count, width).split(run.lanes)
        slots.store(block * run.lanes, pairwise(run.measure.combine, [earlier, *parts]))

    known = constant(0)
    if isinstance(width, int):
        known = run.length // width
        with for_range(first, known) as block:
            condense(block, width)
    with for_range(known, ceiling(run.length, width)) as block:
        condense(block, minimum(run.length - block * width, width))


def _condense(run: _Run, start: Value, count: Index, width: Index) -> Value:
    """Condense the `count` elements of a block to one vector. A full block has `width`."""
    measure, x, lanes = run.measure, run.x, max(run.lanes, FLOAT32_LANES)
    at_once = _BYTES_AT_ONCE // x.memory.itemsize
    if isinstance(count, int):
        step = min(count, at_once)
        loads = [x.load(start + at, step) for at in range(0, count, step)]
        return pairwise(measure.combine, [measure.condense(each, lanes) for each in loads])
    total = Variable(constant(0, measure.kind(x.part.dtype), lanes))

    def add(elements: Stored) -> None:
        total.set(measure.combine(total.get(), measure.condense(elements, lanes)))

    def add_vectors(first: Value, length: Value, tiers: Sequence[int]) -> None:
        def add_next(at: Value, step: int) -> None:
            x.prefetch(first + at, step)
            add(x.load(first + at, step))

        sweep(length, add_next, tiers)

    if isinstance(width, Value):
        with each_piece(count, 2 * at_once, run.interleaves) as (offset, length):
            add_vectors(start + offset, length, sorted({at_once, lanes * 4, lanes}, reverse=True))
    elif width > lanes:
        # Only the short block at the end of a row comes here, so it gets little code.
        add_vectors(start, count, [lanes])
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


# These are AVX2's shuffles. Each round halves the lanes of a block, and only the last moves lanes
# across the middle of a register, which is slow.
_ROUNDS = (
    ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]),
    ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)


def _finish(measure: Measure, vectors: list[Value]) -> Value:
    """Reduce the vectors of some blocks to one vector, which has a lane for each block."""
    kind = vectors[0].kind
    moved = I32 if kind == I16 else kind  # Lanes of 16 bits are moved in pairs.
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
