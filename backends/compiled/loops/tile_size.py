"""Chooses tiles that are large enough to stream well, and fit in the cache and on the stack."""

import math

from ....ops.layout import block_count
from .operands import Grid
from .placement import SHORT_RUN

# These block widths get code of their own, with no loop inside a block.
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
    if columns < SHORT_RUN and columns not in COMPILED_WIDTHS:
        # Factors are then copied for each element.
        return _MOST_FACTORS // columns
    return _MOST_MEASURED_BLOCKS if measures and columns > NARROW_BLOCK else _MOST_FACTORS


def tile_shape(
    grid: Grid, itemsize: int, measures: bool, stays_cached: bool, transposed: bool
) -> tuple[int, int]:
    """The rows and columns of a tile, for sources of at most this `itemsize`.

    A tile `stays_cached` if it is read twice or gathered, as a `transposed` source is.
    """
    batches, all_rows, all_columns, block_rows, block_columns, groups = grid
    usual_band = min(block_rows, all_rows // (groups or 1) or 1)
    height = usual_band
    if not measures:
        by_column = block_columns < SHORT_RUN and block_columns < all_columns
        height = min(usual_band, _ROWS_SHARING_FACTORS) if by_column else 1

    if stays_cached:
        size = _TALL_TILE_BYTES if transposed or height > 1 else _TILE_BYTES
        least_columns = _LEAST_COLUMNS
    else:
        # Nothing is read twice, so only the sharing out among threads limits a tile.
        size = _LONG_TILE_BYTES * (height if measures else 1)
        least_columns = _LEAST_COLUMNS_READ_ONCE
    share = max(batches * all_rows * all_columns // _LEAST_TILES, _TILE_BYTES // itemsize)
    elements = min(size // itemsize, share)
    wanted = least_columns if transposed else max(elements // height, least_columns)
    columns = _whole_blocks(all_columns, block_columns, wanted, measures)

    rows = elements // columns or 1
    # Among many short groups, most slices of a band would be empty.
    keeps_bands = measures or (groups is not None and usual_band <= rows and not stays_cached)
    return block_rows if keeps_bands and block_rows > rows else rows, columns


def _whole_blocks(columns: int, width: int, wanted: int, measures: bool) -> int:
    """A number of columns near the one wanted that cuts rows evenly, between blocks and vectors."""
    unit = SHORT_RUN
    if measures or width < columns:
        unit = math.lcm(width, SHORT_RUN) if width < SHORT_RUN else width
        wanted = min(wanted, most_blocks(width, measures) * width)
    units, units_wanted = block_count(columns, unit), wanted // unit or 1
    if units <= units_wanted:
        return columns
    return min(block_count(units, block_count(units, units_wanted)) * unit, columns)
