"""The last step of a tile, in which each element and the factors of its block give a result."""

from collections.abc import Sequence

from ..codegen.control import LANE_TIERS, WIDE, for_range, masked_sweep
from ..codegen.values import REGISTER_BYTES, Value, constant, minimum
from ..formats.stored import Stored
from .factoring import Factors
from .frame import Frame
from .interleaving import each_piece
from .recipe import Elements, Recipe
from .rows import Rows
from .spreading import RunFactors, lane_order, run_factors
from .tiles import Tile, ceiling
from .tiling import Walk, Width

# This is a multiple of every vector, and of every block width that has code of its own.
_PIECE = 256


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
    order = lane_order([rows.part for rows in sources], target.part, width)

    def walk(row: Value, start: Value, length: Value, own: RunFactors) -> None:
        lines = [rows.row(row).after(start) for rows in sources]
        results = target.row(row).after(start)

        def step(at: Value, lanes: int, left: Value | None, streams: Value) -> None:
            for line in lines:
                line.prefetch(at, lanes)
            loaded = [line.load(at, lanes, left) for line in lines]
            if lanes == WIDE:
                loaded = [Stored(x.bits.arranged(order), x.dtype) for x in loaded]
            here = own.load(at, lanes, left)
            elements = Elements(loaded, here, factors.ordinary, frame.dtypes, frame.constants)
            results.store(at, recipe.result(elements), left, streams)

        may_overlap = own.can_load_last_vector(length)
        with each_piece(length, _PIECE, tiling.interleaves, may_overlap) as (first, count):
            is_aligned = (results.after(first).memory.address % REGISTER_BYTES).equals(0)
            streams = tiling.streams.differs(0) & is_aligned
            masked_sweep(
                count, lambda at, lanes, left: step(first + at, lanes, left, streams), tiers
            )

    with for_range(0, tile.bands) as band:
        first_row = band * tiling.block_rows
        rows = minimum(tiling.block_rows, tile.rows - first_row)
        own = run_factors(factors, band, tiling, tile, width, order)
        with for_range(0, rows, tiling.fold) as row:
            length = minimum(tiling.fold, rows - row) * tile.columns
            if width.walk is Walk.SEGMENTED:
                with for_range(0, ceiling(length, tiling.block_columns)) as block:
                    start = block * tiling.block_columns
                    count = minimum(tiling.block_columns, length - start)
                    walk(first_row + row, start, count, own.of_block(block))
            else:
                walk(first_row + row, constant(0), length, own)
