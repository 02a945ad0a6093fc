"""A product in blocks. Each task takes some rows of the left side and one panel of the right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from ....ops.layout import block_count
from ....registry import DType, Layout
from ...threads import get_num_threads
from ..codegen.control import for_range
from ..codegen.launch import Run
from ..codegen.memory import Memory, large_scratch
from ..codegen.values import F32, Value, word
from ..nests.nest import Nest, run_nest
from ..nests.spans import Spacing
from .matrices import Matrix, batch_axes, call_routine, read_matrices
from .packing import LANES, packer, unpacker
from .panels import PANEL_DEPTH, PANEL_WIDTH, Multiplier, multiplier, multiply, pairs_up
from .windows import Block, Image, Sliding, read_sides

# So many multiply-adds take as long as copying an element.
TERMS_PER_ELEMENT = 4
# With fewer rows, a task would spend much of its time on packing the panel.
_LEAST_TASK_ROWS = 96
MOST_TASK_ROWS = 768
_TASKS_PER_THREAD = 2
_PANEL_SIZE = (PANEL_DEPTH + LANES) * PANEL_WIDTH
_SUMS_SIZE = (MOST_TASK_ROWS + LANES) * PANEL_WIDTH


def blocked_product(
    layouts: Sequence[Layout], *, swapped: bool = False, images: Sliding | None = None
) -> Run:
    """The layouts are those of the left side, the right side, any bias, and the result.

    If `swapped`, this computes the transposed result, as `right.T @ left.T`. With `images`, the
    right side is their matrix, and the stride of its rows is that of their channels.
    """
    batches, strides = batch_axes(layouts)
    result, depth = layouts[-1], layouts[0].shape[-1]
    (rows, columns), dtype = result.shape[-2:], result.dtype
    if swapped:
        rows, columns = columns, rows
        strides = [each[::-1] for each in (strides[1], strides[0], *strides[2:])]
    panels = block_count(columns, PANEL_WIDTH)
    task_rows = task_rows_for(rows, panels * math.prod(result.shape[:-2]))
    still = [0] * len(layouts)
    axes = [
        *[(*batch, 0, 0) for batch in batches],
        (block_count(rows, task_rows), *still, task_rows, 0),
        (panels, *still, 0, PANEL_WIDTH),
    ]
    paired, (left, right, *bias, _) = pairs_up(dtype, depth), strides
    parameters = [
        *(rows, columns, depth, task_rows, PANEL_DEPTH << paired),
        packer(dtype, *((0, dtype.itemsize) if images else right), paired=paired),
        packer(dtype, *bias[0]) if bias else 0,
        unpacker(dtype, by_columns=swapped),
        *multiplier(dtype, *left, paired),
        *chain(*strides),
    ]
    body = BlockedProduct(swapped, (dtype, images.spacing) if images else None)
    if images:
        layouts, parameters = [layouts[0], images.x, *layouts[2:]], parameters + images.sides
    return run_nest(body, layouts, axes, parameters, result.size * depth // TERMS_PER_ELEMENT)


def task_rows_for(rows: int, panels: int) -> int:
    """How many rows a task takes. The cut changes no sum, so it may depend on the threads."""
    pieces = block_count(rows, MOST_TASK_ROWS)
    if rows >= 2 * _LEAST_TASK_ROWS:
        wanted = block_count(_TASKS_PER_THREAD * get_num_threads(), panels)
        pieces = max(pieces, min(wanted, rows // _LEAST_TASK_ROWS))
    return block_count(rows, pieces * LANES) * LANES


@dataclass(frozen=True)
class BlockedProduct:
    """The counters are a task's first row and first column."""

    swapped: bool
    images: tuple[DType, Spacing] | None

    def emit(self, nest: Nest) -> None:
        rows, columns, depth, task_rows, most_terms, *rest = nest.parameters
        pack_right, pack_bias, unpack, *rest = rest
        how, strides = Multiplier(*rest[:3]), rest[3:]
        shapes = [(rows, depth), (depth, columns), (rows, columns), (rows, columns)]
        size = word(4 * (2 * _PANEL_SIZE + _SUMS_SIZE))
        with large_scratch(F32, size) as panel, nest.each_task() as task:
            staging, sums = panel.at(_PANEL_SIZE), panel.at(2 * _PANEL_SIZE)
            first_row, first_column = task.counters
            arrays = [*task.arrays[1::-1], *task.arrays[2:]] if self.swapped else task.arrays
            left, right, *others = read_matrices(arrays, shapes, strides)
            *bias, result = (
                each.some_rows(first_row, task_rows).some_columns(first_column, PANEL_WIDTH)
                for each in others
            )
            if bias:
                call_routine(pack_bias, bias[0], sums, PANEL_WIDTH)
            with for_range(0, depth, most_terms) as start:
                part = right.some_rows(start, most_terms).some_columns(first_column, PANEL_WIDTH)
                if self.images is None:
                    call_routine(pack_right, part, panel, PANEL_WIDTH)
                else:
                    sides = read_sides(nest.parameters)
                    image = Image(right.memory, *self.images, right.row_stride, *sides)
                    block = Block(
                        start, part.rows, first_column, part.columns, panel, word(PANEL_WIDTH)
                    )
                    _unfold(image, block, staging, pack_right)
                terms = left.some_rows(first_row, task_rows).some_columns(start, most_terms)
                multiply(how, terms, panel, part.columns, sums, 1 if bias else start, staging)
            call_routine(unpack, result, sums, PANEL_WIDTH)


def _unfold(image: Image, block: Block, staging: Memory, pack: Value) -> None:
    """Fill the panel that the block names. 16-bit elements go by way of `staging`."""
    size = image.dtype.itemsize
    held = (block.memory if size == 4 else staging).view(image.memory.kind)
    image.unfold(block._replace(memory=held))
    if size == 2:
        matrix = Matrix(held, block.rows, block.pitch, block.pitch * size, word(size))
        call_routine(pack, matrix, block.memory, block.pitch)
