"""How a grid is cut into tiles, and how a tile's rows are walked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from ....ops.layout import Shape, block_count, fitted_block_size
from .operands import Grid, Part, Role

Word = TypeVar("Word")

# Block widths that get code of their own, with no loop inside a block.
_COMPILED_WIDTHS = (16, 32, 64, 128, 256)
NARROW_BLOCK = 8
_WORTH_COMPILING_FOR = 1 << 14
_WHOLE_ROW = 1 << 60
# Shorter runs than this spend too much of their time in their tails.
SHORT_RUN = 64
_NARROW_ROW = 128
_ROWS_FOLDED = 32
# A measured tile is read twice, so it stays in the first-level cache if its blocks allow.
_TILE_BYTES = 1 << 14
_TALL_TILE_BYTES = 1 << 18
_LONG_TILE_BYTES = 1 << 20
_MOST_FACTORS = 4096
_MOST_MEASURED_BLOCKS = 512
_LEAST_COLUMNS = 256
_LEAST_TILES = 16
_ROWS_SHARING_FACTORS = 32
LARGEST_WINDOW_BYTES = 1 << 19
# Bytes read and written, from which a job is taken not to fit in the last-level cache.
_INTERLEAVED_FROM = 24 << 20
_STREAMED_FROM = 40 << 20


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
    skipped_tasks: Word


@dataclass(frozen=True)
class Placed:
    """An operand with its strides in bytes along batches, rows and columns, or their blocks."""

    part: Part
    shape: Shape
    strides: Shape

    @property
    def itemsize(self) -> int:
        return self.part.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of its distinct elements."""
        sizes = (size for size, stride in zip(self.shape, self.strides, strict=True) if stride)
        return self.itemsize * math.prod(sizes)

    @property
    def transposed(self) -> bool:
        return 0 < abs(self.strides[1]) < abs(self.strides[2])

    @property
    def rows_adjoin(self) -> bool:
        return self.shape[1] == 1 or self.strides[1] == self.shape[2] * self.strides[2]

    @property
    def needs_window(self) -> bool:
        """Whether each tile of this source is first gathered into scratch."""
        if self.part.role is not Role.SOURCE:
            return False
        return self.strides[2] != self.itemsize or (
            self.shape[2] < SHORT_RUN and not self.rows_adjoin
        )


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
    traffic = sum(each.nbytes for each in operands)
    tile_rows, tile_columns = _tile_shape(grid, sources, measures, rereads)

    full_width = tile_columns == columns
    dense = full_width and all(each.needs_window or each.rows_adjoin for each in sources)
    per_block = [each for each in operands if each.part.role is Role.PER_BLOCK]
    dense_blocks = full_width and all(_bands_adjoin(each, grid) for each in per_block)
    flat = dense and dense_blocks and block_rows == 1 < rows and columns % grid.block_columns == 0
    block_columns = grid.block_columns if flat or grid.block_columns < columns else _WHOLE_ROW
    fold = 1
    if dense and block_columns == _WHOLE_ROW:
        fold = block_rows
    elif dense and columns < _NARROW_ROW and (block_columns == 1 or not measures):
        fold = 1 if block_columns >= SHORT_RUN else min(block_rows, _ROWS_FOLDED)
    width = _width(block_columns, grid, folds=fold > 1)

    blocks = block_count(tile_columns, block_columns)
    most_blocks = _most_blocks(block_columns, measures)
    tile_bands = max(1, min(tile_rows // block_rows, most_blocks // blocks))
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
        streams=int(traffic >= _STREAMED_FROM),
        skipped_tasks=0,
        most_blocks=tile_bands * blocks,
        longest_run=longest_run if width.walk is Walk.SPREAD else 0,
    )
    return tiling, width


def _width(columns: int, grid: Grid, folds: bool) -> Width:
    is_large = math.prod(grid.shape) >= _WORTH_COMPILING_FOR
    known = columns in (1, *_COMPILED_WIDTHS) or (columns <= NARROW_BLOCK and is_large)
    if known and columns > 1 and columns.bit_count() == 1 and not folds:
        return Width(Walk.INDEXED, columns)
    return Width(Walk.SPREAD if columns < SHORT_RUN else Walk.SEGMENTED, columns if known else None)


def _most_blocks(columns: int, measures: bool) -> int:
    """How many blocks of this width a tile may hold, so that its scratch stays small."""
    spreads = columns < SHORT_RUN and columns not in _COMPILED_WIDTHS
    most = _MOST_FACTORS // columns if spreads else _MOST_FACTORS
    return min(most, _MOST_MEASURED_BLOCKS) if measures and columns > NARROW_BLOCK else most


def _bands_adjoin(operand: Placed, grid: Grid) -> bool:
    _, bands, blocks = grid.block_shape
    adjoin = bands == 1 or operand.strides[1] == blocks * operand.strides[2]
    return adjoin and operand.part.shared_by == 1


def _tile_shape(
    grid: Grid, sources: Sequence[Placed], measures: bool, rereads: bool
) -> tuple[int, int]:
    itemsize = max((each.itemsize for each in sources), default=8)
    windows = [each for each in sources if each.needs_window]
    transposed = any(each.transposed for each in windows)
    height = min(grid.block_rows, max(grid.rows // (grid.groups or 1), 1))
    if not measures:
        by_column = grid.block_columns < min(SHORT_RUN, grid.columns)
        height = min(height, _ROWS_SHARING_FACTORS) if by_column else 1
    if transposed or (height > 1 and (windows or rereads)):
        size = _TALL_TILE_BYTES
    elif windows or rereads:
        size = _TILE_BYTES
    else:
        # Nothing is read twice, so only the sharing out among threads limits a tile.
        size = _LONG_TILE_BYTES * (height if measures else 1)
    elements = min(
        size // itemsize, max(math.prod(grid.shape) // _LEAST_TILES, _TILE_BYTES // itemsize)
    )
    wanted = _LEAST_COLUMNS if transposed else max(elements // height, _LEAST_COLUMNS)

    unit = SHORT_RUN
    if measures or grid.block_columns < grid.columns:
        unit = grid.block_columns
        unit = math.lcm(unit, SHORT_RUN) if unit < SHORT_RUN else unit
        wanted = min(wanted, _most_blocks(grid.block_columns, measures) * grid.block_columns)
    units = block_count(max(grid.columns, 1), unit)
    per_tile = block_count(units, block_count(units, max(1, wanted // unit)))
    columns = min(per_tile * unit, max(grid.columns, 1))
    rows = max(1, elements // columns)
    return max(rows, grid.block_rows) if measures else rows, columns
