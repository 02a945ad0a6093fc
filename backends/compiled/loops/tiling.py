"""How a grid is cut into tiles, and how a tile's rows are walked."""

import math
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from ....ops.layout import block_count, fitted_block_size
from ..codegen.cpu import CPU
from .operands import Grid, Role
from .placement import SHORT_RUN, WORTH_COMPILING_FOR, Placed
from .tile_size import COMPILED_WIDTHS, NARROW_BLOCK, most_blocks, tile_shape

Word = TypeVar("Word")

_SOURCE_ROLES = (Role.SOURCE, Role.ROW_VALUE)
_WHOLE_ROW = 1 << 60
NARROW_ROW = 128
ROWS_FOLDED = 32
_LONG_RUN = 1024
_RUNS_TO_PAY = 32
# The sizes below were measured on Zen 3 and on Zen 5. The second is slower over several streams
# than over one, gains more from storing past the cache, and loses by prefetching what is cached.
_IS_LIKE_ZEN5 = CPU.has_avx512 and CPU.amd
# A job that reads and writes this many bytes is taken not to fit in the last-level cache.
_PAST_THE_CACHE = 40 << 20
_INTERLEAVED_FROM = math.inf if _IS_LIKE_ZEN5 else _PAST_THE_CACHE
# Storing past the cache pays if the sources need all of it, or if little of the result could stay.
_CACHE_FILLING_SOURCES = 32 << 20
_STREAMED_FROM = _PAST_THE_CACHE if _IS_LIKE_ZEN5 else 100 << 20
# How far ahead to prefetch sources that fit in the last-level cache, and sources that don't.
_CACHED_SOURCES = 24 << 20
_NEAR_PREFETCH, _FAR_PREFETCH = (0, 8192) if _IS_LIKE_ZEN5 else (1536, 1536)


class Walk(IntEnum):
    """How an element finds the factors of its block."""

    INDEXED = auto()  # by its position, since the width is a power of two
    SPREAD = auto()  # in a copy that has an entry for each element
    SEGMENTED = auto()  # by a loop for each block


class Width(NamedTuple):
    """What is fixed at compile time of a block's width. `columns` is None if it is not."""

    walk: Walk
    columns: int | None = None


class Tiling(NamedTuple, Generic[Word]):
    """The fields are integers when a call is planned, and values when the loop is compiled.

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
    prefetch_bytes: Word


class _Survey(NamedTuple):
    """What the tiling depends on, of all the operands together."""

    itemsize: int  # This is the largest among the sources.
    streams: int
    bytes_read: int
    bytes_moved: int
    has_windows: bool
    transposed: bool
    rows_adjoin: bool
    bands_adjoin: bool


def _survey(operands: Sequence[Placed]) -> _Survey:
    itemsize = streams = read = moved = 0
    has_windows = transposed = False
    rows_adjoin = bands_adjoin = True
    for part, _, row_stride, column_stride, size, adjoin, needs_window in operands:
        moved += size
        if part.role in _SOURCE_ROLES:
            itemsize = max(itemsize, part.dtype.itemsize)
            streams, read = streams + (part.role is Role.SOURCE), read + size
            if needs_window:
                has_windows = True
                transposed |= 0 < abs(row_stride) < abs(column_stride)
            else:
                rows_adjoin &= adjoin
        elif part.role is Role.PER_BLOCK:
            bands_adjoin &= adjoin and part.shared_by == 1
    sizes = (itemsize or 8, streams, read, moved)
    return _Survey(*sizes, has_windows, transposed, rows_adjoin, bands_adjoin)


def cut(
    grid: Grid, bands: int, operands: Sequence[Placed], measures: bool, rereads: bool
) -> tuple[Tiling[int], Width]:
    """The tiling of a grid that has this many bands, and the width to compile for.

    A block that the recipe `measures` is never split. It `rereads` a tile if it has a target too.
    """
    batches, rows, columns, block_rows, block_columns, groups = grid
    if block_rows > rows or block_columns > columns:
        block_rows, block_columns = fitted_block_size(rows, block_rows), min(block_columns, columns)
        grid = Grid(batches, rows, columns, block_rows, block_columns, groups)
    survey = _survey(operands)
    stays_cached = rereads or survey.has_windows
    tile_rows, tile_columns = tile_shape(
        grid, survey.itemsize, measures, stays_cached, survey.transposed
    )

    dense = tile_columns == columns and survey.rows_adjoin
    dense_blocks = tile_columns == columns and survey.bands_adjoin
    flat = dense and dense_blocks and block_rows == 1 < rows and columns % block_columns == 0
    fold = 1
    if block_columns == columns and not flat:
        block_columns, fold = _WHOLE_ROW, block_rows if dense else 1
    elif dense and columns < NARROW_ROW and (block_columns == 1 or not measures):
        fold = 1 if block_columns >= SHORT_RUN else _rows_folded(grid, measures)
    width = _width(block_columns, batches * rows * columns >= WORTH_COMPILING_FOR, fold > 1)

    blocks = block_count(tile_columns, block_columns)
    tile_bands = min(tile_rows // block_rows, most_blocks(block_columns, measures) // blocks) or 1
    tile_rows = min(tile_rows, tile_bands * block_rows, rows or 1)
    slices = 1 if block_rows <= tile_rows else block_count(min(block_rows, rows or 1), tile_rows)
    row_tiles = block_count(bands, tile_bands) * slices
    longest_run = (tile_bands if flat else fold) * tile_columns + block_columns
    interleaves = survey.bytes_moved >= _INTERLEAVED_FROM and survey.streams == 1 and not rereads
    streams = survey.bytes_read >= _CACHE_FILLING_SOURCES or survey.bytes_moved >= _STREAMED_FROM
    tiling = Tiling(
        rows,
        columns,
        block_rows,
        block_columns,
        groups or 0,
        bands,
        tile_bands,
        slices,
        tile_rows,
        tile_columns,
        row_tiles,
        block_count(columns, tile_columns),
        fold,
        flat,
        dense_blocks,
        tile_bands * blocks,
        longest_run if width.walk is Walk.SPREAD else 0,
        interleaves,
        streams,
        _NEAR_PREFETCH if survey.bytes_read < _CACHED_SOURCES else _FAR_PREFETCH,
    )
    return tiling, width


def _rows_folded(grid: Grid, measures: bool) -> int:
    """Longer runs start less often, but need more copies of the factors and more merging."""
    rows = ROWS_FOLDED * block_count(_LONG_RUN, ROWS_FOLDED * grid.columns)
    pays = not measures and grid.block_rows >= _RUNS_TO_PAY * rows
    return rows if pays else min(grid.block_rows, ROWS_FOLDED)


@lru_cache(maxsize=256)
def _width(columns: int, is_large: bool, folds: bool) -> Width:
    known = columns in (1, *COMPILED_WIDTHS) or (columns <= NARROW_BLOCK and is_large)
    if known and columns > 1 and columns.bit_count() == 1 and not folds:
        return Width(Walk.INDEXED, columns)
    return Width(Walk.SPREAD if columns < SHORT_RUN else Walk.SEGMENTED, columns if known else None)
