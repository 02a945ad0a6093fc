"""A product in blocks. Each task takes some rows of the left side and one panel of the right."""

from dataclasses import dataclass

from ..codegen.control import for_range
from ..codegen.memory import Memory, large_scratch
from ..codegen.values import F32, word
from ..nests.nest import Nest
from ..nests.spans import Spacing
from .matrices import LANES, Matrix, Storage, matrices, pack, unpack
from .panels import PANEL_DEPTH, PANEL_WIDTH, multiply
from .windows import Block, Image, read_sides

MOST_TASK_ROWS = 768
_PANEL_SIZE = (PANEL_DEPTH + LANES) * PANEL_WIDTH
_SUMS_SIZE = (MOST_TASK_ROWS + LANES) * PANEL_WIDTH


@dataclass(frozen=True)
class BlockedProduct:
    """The matrices are the left side, the right side, any bias, and the result.

    The parameters are the result's rows and columns, the length of the sums, the rows of a task,
    and two strides for each matrix. The counters are a task's first row and first column. The
    arrays may come with the two sides `swapped`.

    With an `image_spacing`, the right side is an image, which is unfolded a panel at a time. Its
    rows' stride is that of its channels, and the parameters go on with its sides.
    """

    storages: tuple[Storage, ...]
    paired: bool
    swapped: bool
    image_spacing: Spacing | None = None

    def emit(self, nest: Nest) -> None:
        rows, columns, depth, task_rows, *strides = nest.parameters
        shapes = [(rows, depth), (depth, columns), (rows, columns), (rows, columns)]
        size = word(4 * (2 * _PANEL_SIZE + _SUMS_SIZE))
        with large_scratch(F32, size) as panel, nest.each_task() as task:
            staging, sums = panel.at(_PANEL_SIZE), panel.at(2 * _PANEL_SIZE)
            first_row, first_column = task.counters
            arrays = [*task.arrays[1::-1], *task.arrays[2:]] if self.swapped else task.arrays
            left, right, *others = matrices(arrays, self.storages, shapes, strides)
            left = left.some_rows(first_row, task_rows)
            *bias, result = (
                each.some_rows(first_row, task_rows).some_columns(first_column, PANEL_WIDTH)
                for each in others
            )
            if bias:
                pack(bias[0], sums, PANEL_WIDTH)
            most_terms = PANEL_DEPTH * (2 if self.paired else 1)
            with for_range(0, depth, most_terms) as start:
                part = right.some_rows(start, most_terms).some_columns(first_column, PANEL_WIDTH)
                if self.image_spacing is None:
                    pack(part, panel, PANEL_WIDTH, paired=self.paired)
                else:
                    dtype, sides = right.storage.dtype, read_sides(nest.parameters)
                    image = Image(right.memory, dtype, self.image_spacing, right.row_stride, *sides)
                    block = Block(
                        start, part.rows, first_column, part.columns, panel, word(PANEL_WIDTH)
                    )
                    self._unfold(image, block, staging)
                multiply(
                    left.some_columns(start, most_terms),
                    panel,
                    part.columns,
                    sums,
                    adds=start >= (0 if bias else 1),
                    staging=staging,
                    paired=self.paired,
                )
            unpack(sums, PANEL_WIDTH, result)

    def _unfold(self, image: Image, block: Block, staging: Memory) -> None:
        """Fill the panel that the block names. 16-bit elements go by way of `staging`."""
        size = image.dtype.itemsize
        held = (block.memory if size == 4 else staging).view(image.memory.kind)
        image.unfold(block._replace(memory=held))
        if size == 2:
            storage = Storage(image.dtype, Spacing.STRIDED, Spacing.ADJACENT)
            matrix = Matrix(held, storage, block.rows, block.pitch, block.pitch * size, word(size))
            pack(matrix, block.memory, PANEL_WIDTH, paired=self.paired)
