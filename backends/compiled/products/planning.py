"""Chooses how a product is computed, and cuts it into tasks."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ....ops.formats import FLOAT32, FLOAT64
from ....ops.layout import block_count
from ....registry import Layout
from ...threads import get_num_threads
from ..codegen.launch import Run
from ..nests import copy_into, do_nothing
from ..nests.nest import Axis, broadcast_strides, merged_axes, run_nest
from ..nests.spans import spacing_of
from .blas import blas_product, suits_blas
from .blocked import MOST_TASK_ROWS, BlockedProduct
from .dots import DOTS_AT_ONCE, Dots
from .matrices import LANES, matrix_strides, storage_of
from .panels import PANEL_WIDTH, pairs_up
from .windows import Sliding

# BLAS is the quicker from this many rows and columns on.
_BLAS_SIDE = 257
# With fewer rows, a task would spend much of its time on packing the panel.
_LEAST_TASK_ROWS = 96
_TASKS_PER_THREAD = 2
# So many multiply-adds take as long as copying an element.
TERMS_PER_ELEMENT = 4


def product(left: Layout, right: Layout, bias: Layout | None, result: Layout) -> Run:
    """A function of the arrays that are given, which stores `left @ right + bias` in the last.

    All have two axes or more, and broadcast to the result's leading axes. The result's columns are
    adjacent. Only the address of an array is used, and the layouts say what lies there.
    """
    layouts = [left, right, result] if bias is None else [left, right, bias, result]
    (rows, columns), depth = result.shape[-2:], left.shape[-1]
    if not result.size:
        return do_nothing
    if not depth:
        return _without_terms(bias, result)
    size = result.dtype.itemsize
    right_by_columns = matrix_strides(right)[0] == size
    if result.dtype == FLOAT64:
        return blas_product(layouts)
    if rows == 1 and right_by_columns and matrix_strides(left)[1] == size:
        return _dots(layouts)
    is_one_row = rows == 1 and result.dtype == FLOAT32
    if (is_one_row or is_for_blas(result)) and suits_blas(left) and suits_blas(right):
        return blas_product(layouts)
    # The side that is broadcast is read in place, so it should be the large one.
    swapped = (right_by_columns and rows < columns) or columns < LANES <= rows
    return blocked_product(layouts, swapped=swapped)


def is_for_blas(result: Layout) -> bool:
    is_large = min(result.shape[-2:]) >= _BLAS_SIDE
    return result.dtype == FLOAT64 or (result.dtype == FLOAT32 and is_large)


def _without_terms(bias: Layout | None, result: Layout) -> Run:
    fill = copy_into(bias or Layout((), result.dtype), result)
    zero = np.zeros((), result.dtype)
    return lambda *arrays: fill(zero if bias is None else arrays[2], arrays[-1])


def _batches(layouts: Sequence[Layout]) -> tuple[list[Axis], list[list[int]]]:
    """The leading axes, and the two strides of each matrix."""
    shape = layouts[-1].shape
    strides = [broadcast_strides(layout, len(shape)) for layout in layouts]
    return merged_axes(shape[:-2], [each[:-2] for each in strides]), [each[-2:] for each in strides]


def _dots(layouts: Sequence[Layout]) -> Run:
    batches, (_, (_, row_stride), *others) = _batches(layouts)
    result, depth = layouts[-1], layouts[0].shape[-1]
    steps = [0, row_stride, *[across for _, across in others]]
    tasks = (block_count(result.shape[-1], DOTS_AT_ONCE), *[DOTS_AT_ONCE * k for k in (*steps, 1)])
    bias_spacing = spacing_of(steps[2], result.dtype.itemsize) if len(others) > 1 else None
    parameters = (result.shape[-1], depth, row_stride, steps[2])
    axes = [*[(*batch, 0) for batch in batches], tasks]
    return run_nest(
        Dots(result.dtype, bias_spacing), layouts, axes, parameters, result.size * depth
    )


def blocked_product(
    layouts: Sequence[Layout], *, swapped: bool = False, images: Sliding | None = None
) -> Run:
    """If `swapped`, this computes the transposed result, as `right.T @ left.T`.

    With `images`, the right side is their matrix, and its rows' stride is that of their channels.
    """
    batches, strides = _batches(layouts)
    result, depth = layouts[-1], layouts[0].shape[-1]
    (rows, columns), dtype = result.shape[-2:], result.dtype
    if swapped:
        rows, columns = columns, rows
        strides = [each[::-1] for each in (strides[1], strides[0], *strides[2:])]
    panels = block_count(columns, PANEL_WIDTH)
    task_rows = _task_rows(rows, panels * math.prod(result.shape[:-2]))
    still = [0] * len(layouts)
    axes = [
        *[(*batch, 0, 0) for batch in batches],
        (block_count(rows, task_rows), *still, task_rows, 0),
        (panels, *still, 0, PANEL_WIDTH),
    ]
    storages = tuple([storage_of(dtype, *each) for each in strides])
    body = BlockedProduct(
        storages, pairs_up(dtype, depth), swapped, images.spacing if images else None
    )
    parameters = (
        rows,
        columns,
        depth,
        task_rows,
        *chain(*strides),
        *(images.sides if images else ()),
    )
    layouts = [layouts[0], images.x, *layouts[2:]] if images else layouts
    return run_nest(body, layouts, axes, parameters, result.size * depth // TERMS_PER_ELEMENT)


def _task_rows(rows: int, panels: int) -> int:
    """How many rows a task takes. The cut changes no sum, so it may depend on the threads."""
    wanted = block_count(_TASKS_PER_THREAD * get_num_threads(), panels)
    pieces = max(block_count(rows, MOST_TASK_ROWS), min(wanted, rows // _LEAST_TASK_ROWS))
    return block_count(rows, pieces * LANES) * LANES
