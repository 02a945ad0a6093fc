"""A convolution in which each result reads only one channel."""

from dataclasses import dataclass

from ....registry import DType
from ..codegen.control import for_range
from ..codegen.memory import large_scratch
from ..codegen.values import F32, Value, constant
from ..maths import multiply_add
from ..nests import Place
from ..nests.nest import Nest
from ..nests.spans import NARROW, Cursor, Spacing, Span, each_partial_span
from .windows import Image, read_sides


@dataclass(frozen=True)
class Depthwise:
    """A task sums one channel of the result in scratch memory, a tap at a time.

    The arrays are the contiguous weights, the images, any bias, and the result.
    """

    dtype: DType
    spacing: Spacing

    def emit(self, nest: Nest) -> None:
        down, across = read_sides(nest.parameters)
        pitch = (across.places + 2 * NARROW) & -NARROW
        with large_scratch(F32, 4 * pitch * down.places) as sums, nest.each_task() as task:
            weights, x, *bias, result = task.arrays
            image = Image(x, self.dtype, self.spacing, constant(0), down, across)
            start = self._read(Span(0, 1), Cursor(bias[0])) if bias else constant(0, F32)
            with for_range(0, pitch * down.places, NARROW) as at:
                sums.store(at, start.repeat(NARROW))
            with for_range(0, down.size) as tap_row, for_range(0, across.size) as tap_column:
                weight = self._read(Span(tap_row * across.size + tap_column, 1), Cursor(weights))
                (left, right), rows = across.inside(tap_column), down.inside(tap_row)
                with each_partial_span(right, NARROW, left) as span, for_range(*rows) as row:
                    values = self._read(span, image.met((tap_row, tap_column), row, constant(0)))
                    total = sums.at(row * pitch + span.start)
                    before = total.load(0, NARROW)
                    total.store(0, span.keep(multiply_add(values, weight, before), before))
            with for_range(0, down.places) as row, each_partial_span(across.places, NARROW) as span:
                line = Cursor(result.at(row * across.places))
                Place(span, [line], [self.dtype]).write(
                    0, sums.load(row * pitch + span.start, NARROW)
                )

    def _read(self, span: Span, cursor: Cursor) -> Value:
        return Place(span, [cursor], [self.dtype]).read(0)
