"""Places an operand on the grid's three axes."""

from typing import NamedTuple

from ....ops.layout import Shape, block_count
from ....registry import Layout
from .operands import Grid, GridOperand, Part, Role
from .strides import strides_as

# Shorter runs than this spend too much of their time in their tails.
SHORT_RUN = 64
# Rare layouts get code of their own only in a job of this many elements.
WORTH_COMPILING_FOR = 1 << 14

_ELEMENT_ROLES = (Role.SOURCE, Role.TARGET)


class Placed(NamedTuple):
    """An operand with its strides in bytes along batches, rows and columns, or their blocks."""

    part: Part
    batch_stride: int
    row_stride: int
    column_stride: int
    distinct_bytes: int
    rows_adjoin: bool  # Each row starts where the one before it ends.
    needs_window: bool  # Each tile of this source is first gathered into scratch.


def place(operand: GridOperand, grid: Grid, block_shape: Shape, measures: bool) -> Placed | None:
    """The operand on the grid's axes; None if its strides don't allow that."""
    part, layout, shape = operand
    itemsize, has_elements = part.dtype.itemsize, part.role in _ELEMENT_ROLES
    if shape is None and has_elements:
        shape = grid.batches, grid.rows, grid.columns // 2 if part.packed else grid.columns
    elif shape is None:
        shape = block_shape[0], block_shape[1], block_count(block_shape[2], part.shared_by)
    batches, rows, columns = shape

    if isinstance(layout, Layout) and not layout.contiguous:
        strides = strides_as(layout, shape)
        if strides is None:
            return None
        batch, row, column = strides
    else:
        batch = 0 if batches == 1 else rows * columns * itemsize
        row = 0 if rows == 1 else columns * itemsize
        column = 0 if columns == 1 else itemsize
    distinct = (batches if batch else 1) * (rows if row else 1) * (columns if column else 1)

    if not has_elements:
        # With one block to a row, the next block is in the next band.
        column = row if block_shape[2] == 1 else column
        rows_adjoin = block_shape[1] == 1 or row == block_shape[2] * column
        return Placed(part, batch, row, column, distinct * itemsize, rows_adjoin, False)

    if columns == 1:
        column = itemsize
    elif column != itemsize and not (part.packed or measures):
        part = _specialized(part, shape, row, column)
    rows_adjoin = rows == 1 or row == columns * column
    # A row that is broadcast is gathered only once, so that pays for longer ones too.
    is_awkward = column != itemsize or (not rows_adjoin and columns < SHORT_RUN * (1 if row else 4))
    needs_window = is_awkward and part.role is Role.SOURCE and not part.sparse
    return Placed(part, batch, row, column, distinct * itemsize, rows_adjoin, needs_window)


def _specialized(part: Part, shape: Shape, row_stride: int, column_stride: int) -> Part:
    """The part of a strided source, which some common strides let the loop read in place."""
    batches, rows, columns = shape
    if column_stride == 0 and (row_stride == 0 or columns >= SHORT_RUN):
        return part._replace(role=Role.ROW_VALUE)
    if column_stride == 2 * part.dtype.itemsize and columns >= SHORT_RUN:
        return part._replace(sparse=batches * rows * columns >= WORTH_COMPILING_FOR)
    return part
