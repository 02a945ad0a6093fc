"""The last step of a tile: each element, with the factors of its block, gives a result."""

from collections.abc import Mapping, Sequence

from ..codegen.control import LANE_TIERS, WIDE, each, sweep, when
from ..codegen.memory import REGISTER_BYTES, Memory, choose, scratch
from ..codegen.values import Order, Value, constant, minimum
from ..formats.stored import Stored, best_order
from .factoring import Factors
from .frame import Frame
from .interleaving import each_piece
from .operands import Role
from .recipe import Elements, Recipe
from .rows import Rows
from .tiles import Tile, ceiling
from .tiling import Walk, Width

_COPIED_AT_ONCE = 8


def apply_recipe(
    recipe: Recipe,
    frame: Frame,
    tile: Tile,
    width: Width,
    sources: Sequence[Rows],
    target: Rows,
    factors: Factors,
) -> None:
    tiling = frame.tiling
    is_packed = any(rows.part.packed for rows in (*sources, target))
    tiers = (*LANE_TIERS[:-1], 2) if is_packed else LANE_TIERS

    span = (width.columns or 1) if width.walk is Walk.INDEXED else 1
    streamed = [rows.part.dtype for rows in sources if rows.part.role is Role.SOURCE]
    # Factors that change within 16 lanes would have to be shuffled in every step.
    is_free = width.walk is not Walk.INDEXED or span >= WIDE // 2
    order = best_order(streamed, target.part.dtype) if is_free else None

    def walk(row: Value, start: Value, length: Value, own: Mapping[str, Memory]) -> None:
        lines, results = (
            [rows.row(row).after(start) for rows in sources],
            target.row(row).after(start),
        )
        streams = tiling.streams.differs(0) & (results.memory.address % REGISTER_BYTES).equals(0)
        shared = {name: own[name].load() for name in own} if width.walk is Walk.SEGMENTED else None

        def step(at: Value, lanes: int) -> None:
            for line in lines:
                line.prefetch(at, lanes)
            loaded = [line.load(at, lanes) for line in lines]
            if lanes == WIDE:
                loaded = [Stored(x.bits.arranged(order), x.dtype) for x in loaded]
            here = shared or {name: own[name].load(at // span, -(-lanes // span)) for name in own}
            stretched = {name: values.repeat(lanes) for name, values in here.items()}
            if lanes == WIDE and order and width.walk is Walk.SPREAD:
                stretched = {k: Value(reordered[k].load(at, lanes).code, order) for k in own}
            elements = Elements(loaded, stretched, factors.ordinary, frame.dtypes, frame.constants)
            results.store(at, recipe.result(elements), streams if lanes == WIDE else None)

        with each_piece(length, tiling.interleaves) as (first, count):
            sweep(count, lambda at, lanes: step(first + at, lanes), tiers)

    with each(0, tile.bands) as band:
        first_row = band * tiling.block_rows
        rows = minimum(tiling.block_rows, tile.rows - first_row)
        own = {name: memory.at(band * tile.blocks) for name, memory in factors.by_name.items()}
        if width.walk is Walk.SPREAD:
            own = {name: _by_element(own[name], frame, tile, width) for name in own}
            if order:
                reordered = {name: _reordered(own[name], order, frame, tile) for name in own}
        with each(0, rows, tiling.fold) as row:
            length = minimum(tiling.fold, rows - row) * tile.columns
            if width.walk is Walk.SEGMENTED:
                with each(0, ceiling(length, tiling.block_columns)) as block:
                    start = block * tiling.block_columns
                    count = minimum(tiling.block_columns, length - start)
                    walk(first_row + row, start, count, {k: own[k].at(block) for k in own})
            else:
                walk(first_row + row, constant(0), length, own)


def _reordered(factors: Memory, order: Order, frame: Frame, tile: Tile) -> Memory:
    """A run's factors, with each wide vector in this order."""
    copy = scratch(factors.kind, frame.tiling.longest_run)
    with each(0, frame.tiling.fold * tile.columns & -WIDE, WIDE) as at:
        copy.store(at, factors.load(at, WIDE).arranged(order).unordered)
    return copy


def _by_element(factors: Memory, frame: Frame, tile: Tile, width: Width) -> Memory:
    """A band's factors, with one entry for each element of a run."""
    tiling, lanes = frame.tiling, _COPIED_AT_ONCE
    spread = scratch(factors.kind, tiling.longest_run)
    # Each store may spill over its end, where the next one starts.
    if width.columns != 1:
        columns = width.columns or tiling.block_columns
        with each(0, tile.blocks) as block:
            copies = factors.load(block).repeat(lanes)
            with each(0, columns, lanes) as at:
                spread.store(block * columns + at, copies)
        factors = spread
    folds = tiling.fold > 1
    first = int(width.columns != 1)
    with when(folds), each(first, tiling.fold) as row, each(0, tile.columns, lanes) as at:
        spread.store(row * tile.columns + at, factors.load(at, lanes))
    return choose(folds, spread, factors)
