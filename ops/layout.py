"""Where channels, blocks and groups lie in a tensor, for inference and kernels alike."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..registry import Array

Shape: TypeAlias = tuple[int, ...]
Indices: TypeAlias = NDArray[np.int64]


class RowBlocks(NamedTuple):
    """Block i covers rows `edges[i]` up to `edges[i + 1]`, and owns scale row `scale_rows[i]`."""

    edges: Indices
    scale_rows: Indices


def split_shape(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The sizes before, along and after a non-negative axis."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    """`shape` with one axis resized."""
    lengths = list(shape)
    lengths[axis] = length
    return tuple(lengths)


def block_count(length: int, block_size: int) -> int:
    """How many blocks cover `length` elements; the last may be short."""
    return -(-length // block_size)


def blocked_shape(shape: Shape, axis: int, block_size: int) -> Shape:
    """`shape` with an axis cut to its number of blocks."""
    return with_length(shape, axis, block_count(shape[axis], block_size))


def fitted_block_size(length: int, block_size: int) -> int:
    """A block size that divides `length` elements the same way, and fits a machine integer."""
    return min(block_size, length + 1)


def block_edges(length: int, block_size: int) -> Indices:
    """The start of every block along an axis, and then the axis's length."""
    starts = np.arange(0, length, fitted_block_size(length, block_size), dtype=np.int64)
    return np.append(starts, length)


def block_scale_shape(
    shape: Shape, row_block_size: int, col_block_size: int, groups: int | None = None
) -> Shape:
    """The shape of the scales of [..., M, N], with CANN's padding rows if the rows are grouped."""
    *batch, rows, columns = shape
    if groups is None:
        scale_rows = block_count(rows, row_block_size)
    else:
        scale_rows = rows // row_block_size + groups
    return (*batch, scale_rows, block_count(columns, col_block_size))


def group_edges(group_list: Array, group_list_type: int) -> Indices:
    """The first row of every group, and then the number of rows."""
    entries = group_list.astype(np.int64)
    edges = np.zeros(entries.size + 1, np.int64)
    edges[1:] = entries.cumsum() if group_list_type == 1 else entries
    return edges


def row_blocks(
    rows: int,
    row_block_size: int,
    group_list: Array | None = None,
    group_list_type: int = 0,
) -> RowBlocks:
    """Divide rows into blocks that restart in each group.

    The scales of group g, which starts at row a, begin at scale row `a // row_block_size + g`.
    """
    size = fitted_block_size(rows, row_block_size)
    groups = np.array([0, rows]) if group_list is None else group_edges(group_list, group_list_type)
    counts = -(-np.diff(groups) // size)
    group = np.repeat(np.arange(counts.size), counts)
    place_in_group = np.arange(group.size) - (counts.cumsum() - counts)[group]
    starts = groups[group] + place_in_group * size
    return RowBlocks(np.append(starts, rows), starts // size + group)
