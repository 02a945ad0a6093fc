"""The grid, and the part that each array plays in it."""

import math
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

import numpy as np

from ....ops.layout import Shape, block_scale_shape
from ....registry import DType, Layout, Spec
from .strides import merged_axes


class Grid(NamedTuple):
    """Elements as [batches, rows, columns], in blocks. A row of blocks is a band.

    With `groups`, bands restart in each group of rows and are numbered as CANN's scale rows are.
    """

    batches: int
    rows: int
    columns: int
    block_rows: int
    block_columns: int
    groups: int | None = None

    @property
    def shape(self) -> Shape:
        return self.batches, self.rows, self.columns

    @property
    def block_shape(self) -> Shape:
        return block_scale_shape(self[:3], self.block_rows, self.block_columns, self.groups)

    def unblocked(self) -> "Grid":
        """The same elements, with one block to a batch."""
        return Grid(self.batches, self.rows, self.columns, max(self.rows, 1), max(self.columns, 1))


ONE_BLOCK = Grid(1, 1, 1, 1, 1)


def unblocked_grid(shape: Shape, layouts: Sequence[Layout]) -> Grid:
    """The grid for elements that all get the same treatment, with rows as long as can be."""
    sizes = [math.prod(shape)]
    if not all(layout.contiguous for layout in layouts):
        sizes = [axis[0] for axis in merged_axes(shape, [layout.strides for layout in layouts])]
    *batches, rows, columns = [1, 1, *sizes]
    return Grid(math.prod(batches), rows, columns, rows or 1, columns or 1)


class Role(IntEnum):
    SOURCE = auto()
    ROW_VALUE = auto()  # a source that is the same all along each row
    TARGET = auto()
    PER_BLOCK = auto()
    SINGLE = auto()  # a per-block operand that is the same for all blocks
    BLOCK_RESULT = auto()
    GROUP_ENDS = auto()


class Part(NamedTuple):
    """What the compiled code knows of an operand.

    `packed` elements lie two to a byte. `shared_by` blocks in a row read the same entry. A
    `sparse` source has a gap as wide as an element after each, and is read in place all the same.
    """

    name: str
    role: Role
    dtype: DType
    packed: bool = False
    shared_by: int = 1
    sparse: bool = False


# Every plan needs a few parts, and finding one is quicker than making it.
_part = cache(Part)


class GridOperand(NamedTuple):
    """An array's part and layout. A Spec stands for a contiguous layout.

    `shape` is what to see the array as, if that is not what its role implies.
    """

    part: Part
    layout: Spec
    shape: Shape | None = None


def source(name: str, layout: Layout, packed: DType | None = None) -> GridOperand:
    """An input with an element for each of the grid's. `packed` is the dtype in its nibbles."""
    dtype = layout.dtype if packed is None else packed
    return GridOperand(_part(name, Role.SOURCE, dtype, packed is not None), layout)


def target(spec: Spec, *, packed: bool = False) -> GridOperand:
    """The contiguous output with an element for each of the grid's."""
    return GridOperand(_part("out", Role.TARGET, spec.dtype, packed), _without_strides(spec))


def per_block(
    name: str, layout: Layout, shape: Shape | None = None, shared_by: int = 1
) -> GridOperand:
    """An input with an entry for each block. A `shape` of 1 on an axis broadcasts."""
    if layout.size == 1:
        return GridOperand(_part(name, Role.SINGLE, layout.dtype), layout, (1, 1, 1))
    return GridOperand(
        _part(name, Role.PER_BLOCK, layout.dtype, shared_by=shared_by), layout, shape
    )


def block_result(name: str, spec: Spec) -> GridOperand:
    """A contiguous output with an entry for each block."""
    return GridOperand(_part(name, Role.BLOCK_RESULT, spec.dtype), _without_strides(spec))


def _without_strides(spec: Spec) -> Spec:
    """An output is contiguous, even if the Layout of an input describes it."""
    return Spec(spec.shape, spec.dtype) if isinstance(spec, Layout) else spec


def group_ends(groups: int) -> GridOperand:
    """The row at which each group ends, as contiguous int64."""
    layout = Layout((groups,), np.int64)
    return GridOperand(_part("group_ends", Role.GROUP_ENDS, layout.dtype), layout, (1, 1, groups))
