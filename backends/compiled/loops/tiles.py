"""Finds the tile that a task's number stands for."""

from collections.abc import Callable
from dataclasses import dataclass

from ..codegen.control import Variable, for_range, if_then, while_loop
from ..codegen.values import F32, Index, Value, constant, maximum, minimum, where
from .frame import Frame
from .operands import Role


@dataclass(frozen=True)
class Tile:
    """Where a tile starts and how far it reaches, in elements and in blocks."""

    batch: Value
    row: Value
    column: Value
    rows: Value
    columns: Value
    band: Value
    block: Value
    bands: Value
    blocks: Value

    def flattened(self, flat: Value) -> "Tile":
        """The same tile, as one row if `flat`."""
        return Tile(
            self.batch,
            self.row,
            self.column,
            where(flat, 1, self.rows),
            where(flat, self.rows * self.columns, self.columns),
            self.band,
            self.block,
            where(flat, 1, self.bands),
            where(flat, self.bands * self.blocks, self.blocks),
        )


def ceiling(count: Value, size: Index) -> Value:
    return (count + size - 1) // size


def for_tiles_of(task: Value, frame: Frame, width: Index, visit: Callable[[Tile], None]) -> None:
    """Visit a task's tile. One that spans several groups is visited once for each."""
    tiling = frame.tiling
    line, column = task // tiling.column_tiles, task % tiling.column_tiles * tiling.tile_columns
    batch, row_tile = line // tiling.row_tiles, line % tiling.row_tiles
    first_band = row_tile // tiling.slices * tiling.tile_bands
    end_band = minimum(first_band + tiling.tile_bands, tiling.bands)
    skipped_rows = row_tile % tiling.slices * tiling.tile_rows
    columns = minimum(tiling.tile_columns, tiling.columns - column)
    block, blocks = column // width, ceiling(columns, width)

    def visit_rows(band: Value, band_row: Value, end_row: Value) -> None:
        row = band_row + skipped_rows
        end_row = minimum(end_row, band_row + (end_band - band) * tiling.block_rows)
        rows = minimum(tiling.tile_rows, end_row - row)
        with if_then(rows > 0):
            bands = ceiling(rows, tiling.block_rows)
            visit(Tile(batch, row, column, rows, columns, band, block, bands, blocks))

    if not frame.with_role(Role.GROUP_ENDS):
        visit_rows(first_band, first_band * tiling.block_rows, tiling.rows)
        return
    next_group = Variable(_group_of(first_band, frame))
    # The band after the last is where one more group would start.
    with while_loop(lambda: _start_band(next_group.get(), frame) < end_band):
        group = next_group.get()
        next_group.set(group + 1)
        start_row, end_row = _start_row(group, frame), _start_row(group + 1, frame)
        own_band = _start_band(group, frame)
        band = maximum(first_band, own_band)
        visit_rows(band, start_row + (band - own_band) * tiling.block_rows, end_row)
        unused_band = maximum(band, own_band + ceiling(end_row - start_row, tiling.block_rows))
        with for_range(unused_band, minimum(end_band, _start_band(group + 1, frame))) as padding:
            _fill_padding(frame, batch, padding, block, blocks)


def _start_row(group: Value, frame: Frame) -> Value:
    ends = frame.with_role(Role.GROUP_ENDS)[0].memory
    return where(group > 0, ends.load(maximum(group - 1, 0)), 0)


def _start_band(group: Value, frame: Frame) -> Value:
    return _start_row(group, frame) // frame.tiling.block_rows + group


def _group_of(band: Value, frame: Frame) -> Value:
    low, high = Variable(0), Variable(frame.tiling.groups - 1)
    with while_loop(lambda: low.get() < high.get()):
        middle = (low.get() + high.get() + 1) >> 1
        reached = _start_band(middle, frame) <= band
        low.set(where(reached, middle, low.get()))
        high.set(where(reached, high.get(), middle - 1))
    return low.get()


def _fill_padding(frame: Frame, batch: Value, band: Value, block: Value, blocks: Value) -> None:
    """Put 1.0 in a band that no group uses, of each per-block output, which is float32."""
    for output in frame.with_role(Role.BLOCK_RESULT):
        entries = output.corner(batch, band, block)
        with for_range(0, blocks) as index:
            entries.store(index, constant(1, F32).bits)
