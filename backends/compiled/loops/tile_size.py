"""How large a tile should be: enough to stream well, little enough for the cache and the stack."""

import math
from collections.abc import Sequence

from ....ops.layout import block_count
from .operands import Grid
from .placement import SHORT_RUN, Placed

# Block widths that get code of their own, with no loop inside a block.
COMPILED_WIDTHS = (16, 32, 64, 128, 256)
NARROW_BLOCK = 8

# A tile that is read twice stays in the first-level cache if it can, and else in the second.
_TILE_BYTES = 1 << 14
_TALL_TILE_BYTES = 1 << 18
_LONG_TILE_BYTES = 1 << 20
_LEAST_COLUMNS = 256
_LEAST_COLUMNS_READ_ONCE = 2048
_LEAST_TILES = 16
_ROWS_SHARING_FACTORS = 32
_MOST_FACTORS = 4096
_MOST_MEASURED_BLOCKS = 512


def most_blocks(columns: int, measures: bool) -> int:
    """How many blocks of this width a tile may hold, so that its scratch stays small."""
    spreads = columns < SHORT_RUN and columns not in COMPILED_WIDTHS
    most = _MOST_FACTORS // columns if spreads else _MOST_FACTORS
    return min(most, _MOST_MEASURED_BLOCKS) if measures and columns > NARROW_BLOCK else most


def tile_shape(
    grid: Grid, sources: Sequence[Placed], measures: bool, rereads: bool
) -> tuple[int, int]:
    itemsize = max((each.itemsize for each in sources), default=8)
    windows = [each for each in sources if each.needs_window]
    transposed = any(each.transposed for each in windows)
    usual_band = min(grid.block_rows, max(grid.rows // (grid.groups or 1), 1))
    height = usual_band
    if not measures:
        by_column = grid.block_columns < min(SHORT_RUN, grid.columns)
        height = min(usual_band, _ROWS_SHARING_FACTORS) if by_column else 1

    if windows or rereads:
        size = _TALL_TILE_BYTES if transposed or height > 1 else _TILE_BYTES
        least_columns = _LEAST_COLUMNS
    else:
        # Nothing is read twice, so only the sharing out among threads limits a tile.
        size = _LONG_TILE_BYTES * (height if measures else 1)
        least_columns = _LEAST_COLUMNS_READ_ONCE
    share = max(math.prod(grid.shape) // _LEAST_TILES, _TILE_BYTES // itemsize)
    elements = min(size // itemsize, share)
    wanted = least_columns if transposed else max(elements // height, least_columns)
    columns = _whole_blocks(grid, wanted, measures)

    rows = max(1, elements // columns)
    # Among many short groups, most slices of a band would be empty.
    keeps_bands = measures or (grid.groups is not None and usual_band <= rows and not windows)
    return max(rows, grid.block_rows) if keeps_bands else rows, columns


def _whole_blocks(grid: Grid, wanted: int, measures: bool) -> int:
    """A width near the one wanted that cuts rows evenly, between blocks and between vectors."""
    unit = SHORT_RUN
    if measures or grid.block_columns < grid.columns:
        width = grid.block_columns
        unit = math.lcm(width, SHORT_RUN) if width < SHORT_RUN else width
        wanted = min(wanted, most_blocks(width, measures) * width)
    units = block_count(grid.columns, unit)
    tiles = block_count(units, max(1, wanted // unit))
    return min(block_count(units, tiles) * unit, grid.columns)
