"""How a grid is cut into tiles, and how a tile's rows are walked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from ....ops.layout import block_count, fitted_block_size
from ..codegen.cpu import CPU
from .operands import Grid, Role
from .placement import SHORT_RUN, WORTH_COMPILING_FOR, Placed
from .tile_size import COMPILED_WIDTHS, NARROW_BLOCK, most_blocks, tile_shape

Word = TypeVar("Word")

_WHOLE_ROW = 1 << 60
NARROW_ROW = 128
ROWS_FOLDED = 32
_LONG_RUN = 1024
_RUNS_TO_PAY = 32
# The sizes below were measured on Zen 3 and on Zen 5. The second is slower over several streams
# than over one, and gains more from storing past the cache.
_IS_LIKE_ZEN5 = CPU.has_avx512 and CPU.has("sse4a")
# A job that reads and writes this many bytes is taken not to fit in the last-level cache.
_PAST_THE_CACHE = 40 << 20
_INTERLEAVED_FROM = math.inf if _IS_LIKE_ZEN5 else _PAST_THE_CACHE
# Storing past the cache pays if the sources need all of it, or if little of the result could stay.
_CACHE_FILLING_SOURCES = 32 << 20
_STREAMED_FROM = _PAST_THE_CACHE if _IS_LIKE_ZEN5 else 100 << 20


class Walk(Enum):
    """How an element finds the factors of its block."""

    INDEXED = auto()  # by its position, since the width is a power of two
    SPREAD = auto()  # in a copy that has an entry for each element
    SEGMENTED = auto()  # by a loop for each block


@dataclass(frozen=True)
class Width:
    """What is fixed at compile time of a block's width. `columns` is None if it is not."""

    walk: Walk
    columns: int | None = None


class Tiling(NamedTuple, Generic[Word]):
    """Integers when a call is planned, and values of the compiled code when it is written.

    A tile is `tile_bands` bands high, or one of the `slices` of a band. `fold` rows of a band lie
    end to end and are walked as one run. If `flat`, so is the whole tile.
    """

    rows: Word
    columns: Word
    block_rows: Word
    block_columns: Word
    groups: Word
    bands: Word
    tile_bands: Word
    slices: Word
    tile_rows: Word
    tile_columns: Word
    row_tiles: Word
    column_tiles: Word
    fold: Word
    flat: Word
    dense_blocks: Word  # whether a tile's per-block entries lie end to end
    most_blocks: Word
    longest_run: Word
    interleaves: Word  # whether a run is walked in several places at once
    streams: Word  # whether results are stored past the caches


def cut(
    grid: Grid, operands: Sequence[Placed], measures: bool, rereads: bool
) -> tuple[Tiling[int], Width]:
    """The tiling of a grid, and the width to compile for.

    A block that the recipe `measures` is never split. It `rereads` a tile if it has a target too.
    """
    rows, columns = grid.rows, grid.columns
    block_rows = fitted_block_size(rows, grid.block_rows)
    grid = grid._replace(block_rows=block_rows, block_columns=min(grid.block_columns, columns))
    sources = [each for each in operands if each.part.role in (Role.SOURCE, Role.ROW_VALUE)]
    is_one_stream = sum(each.part.role is Role.SOURCE for each in sources) == 1
    traffic, read = (sum(each.nbytes for each in some) for some in (operands, sources))
    tile_rows, tile_columns = tile_shape(grid, sources, measures, rereads)

    full_width = tile_columns == columns
    dense = full_width and all(each.needs_window or each.rows_adjoin for each in sources)
    per_block = [each for each in operands if each.part.role is Role.PER_BLOCK]
    dense_blocks = full_width and all(_bands_adjoin(each, grid) for each in per_block)
    flat = dense and dense_blocks and block_rows == 1 < rows and columns % grid.block_columns == 0
    block_columns = grid.block_columns if flat or grid.block_columns < columns else _WHOLE_ROW
    fold = 1
    if dense and block_columns == _WHOLE_ROW:
        fold = block_rows
    elif dense and columns < NARROW_ROW and (block_columns == 1 or not measures):
        fold = 1 if block_columns >= SHORT_RUN else _rows_folded(grid, measures)
    width = _width(block_columns, grid, folds=fold > 1)

    blocks = block_count(tile_columns, block_columns)
    room = most_blocks(block_columns, measures)
    tile_bands = max(1, min(tile_rows // block_rows, room // blocks))
    tile_rows = min(tile_rows, tile_bands * block_rows, max(rows, 1))
    slices = block_count(min(block_rows, max(rows, 1)), tile_rows)
    bands = grid.block_shape[1]
    longest_run = (tile_bands if flat else fold) * tile_columns + block_columns
    tiling = Tiling(
        rows=rows,
        columns=columns,
        block_rows=block_rows,
        block_columns=block_columns,
        groups=grid.groups or 0,
        bands=bands,
        tile_bands=tile_bands,
        slices=slices,
        tile_rows=tile_rows,
        tile_columns=tile_columns,
        row_tiles=block_count(bands, tile_bands) * slices,
        column_tiles=block_count(columns, tile_columns),
        fold=fold,
        flat=int(flat),
        dense_blocks=int(dense_blocks),
        interleaves=int(traffic >= _INTERLEAVED_FROM and is_one_stream and not rereads),
        streams=int(read >= _CACHE_FILLING_SOURCES or traffic >= _STREAMED_FROM),
        most_blocks=tile_bands * blocks,
        longest_run=longest_run if width.walk is Walk.SPREAD else 0,
    )
    return tiling, width


def _rows_folded(grid: Grid, measures: bool) -> int:
    """Longer runs start less often, but need more copies of the factors and more merging."""
    rows = ROWS_FOLDED * block_count(_LONG_RUN, ROWS_FOLDED * grid.columns)
    pays = not measures and grid.block_rows >= _RUNS_TO_PAY * rows
    return rows if pays else min(grid.block_rows, ROWS_FOLDED)


def _width(columns: int, grid: Grid, folds: bool) -> Width:
    is_large = math.prod(grid.shape) >= WORTH_COMPILING_FOR
    known = columns in (1, *COMPILED_WIDTHS) or (columns <= NARROW_BLOCK and is_large)
    if known and columns > 1 and columns.bit_count() == 1 and not folds:
        return Width(Walk.INDEXED, columns)
    return Width(Walk.SPREAD if columns < SHORT_RUN else Walk.SEGMENTED, columns if known else None)


def _bands_adjoin(operand: Placed, grid: Grid) -> bool:
    _, bands, blocks = grid.block_shape
    adjoin = bands == 1 or operand.strides[1] == blocks * operand.strides[2]
    return adjoin and operand.part.shared_by == 1
