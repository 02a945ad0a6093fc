"""A product in blocks. Each task takes some rows of the left side and one panel of the right."""

from dataclasses import dataclass

from ..codegen.control import for_range
from ..codegen.memory import large_scratch
from ..codegen.values import F32, word
from ..nests.nest import Nest
from .matrices import LANES, Storage, matrices, pack, unpack
from .panels import PANEL_DEPTH, PANEL_WIDTH, STAGING_SIZE, multiply

MOST_TASK_ROWS = 768
_PANEL_SIZE = (PANEL_DEPTH + LANES) * PANEL_WIDTH
_SUMS_SIZE = (MOST_TASK_ROWS + LANES) * PANEL_WIDTH


@dataclass(frozen=True)
class BlockedProduct:
    """The matrices are the left side, the right side, any bias, and the result.

    The parameters are the result's rows and columns, the length of the sums, the rows of a task,
    and two strides for each matrix. The counters are a task's first row and first column. The
    arrays may come with the two sides `swapped`.
    """

    storages: tuple[Storage, ...]
    paired: bool
    swapped: bool

    def emit(self, nest: Nest) -> None:
        rows, columns, depth, task_rows, *strides = nest.parameters
        shapes = [(rows, depth), (depth, columns), (rows, columns), (rows, columns)]
        size = word(4 * (_PANEL_SIZE + _SUMS_SIZE + STAGING_SIZE))
        with large_scratch(F32, size) as panel, nest.each_task() as task:
            sums, staging = panel.at(_PANEL_SIZE), panel.at(_PANEL_SIZE + _SUMS_SIZE)
            first_row, first_column = task.counters
            arrays = [*task.arrays[1::-1], *task.arrays[2:]] if self.swapped else task.arrays
            left, right, *others = matrices(arrays, self.storages, shapes, strides)
            left = left.some_rows(first_row, task_rows)
            right = right.some_columns(first_column, PANEL_WIDTH)
            *bias, result = (
                each.some_rows(first_row, task_rows).some_columns(first_column, PANEL_WIDTH)
                for each in others
            )
            if bias:
                pack(bias[0], sums, PANEL_WIDTH)
            most_terms = PANEL_DEPTH * (2 if self.paired else 1)
            with for_range(0, depth, most_terms) as start:
                pack(right.some_rows(start, most_terms), panel, PANEL_WIDTH, paired=self.paired)
                multiply(
                    left.some_columns(start, most_terms),
                    panel,
                    right.columns,
                    sums,
                    adds=start >= (0 if bias else 1),
                    staging=staging,
                    paired=self.paired,
                )
            unpack(sums, PANEL_WIDTH, result)
