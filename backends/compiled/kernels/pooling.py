"""Max pooling. Each lane takes one image, so all lanes meet the padding at the same places."""

import math
from dataclasses import dataclass

from .... import ops
from ....ops.arguments import Pair
from ....ops.convolution.windows import Window
from ....ops.dtype_groups import NUMBERS
from ....ops.layout import block_count
from ....ops.ordering import Selected
from ....registry import DType, Layout
from ..codegen.control import Variable, for_range
from ..codegen.launch import Run
from ..codegen.values import I64, Value, is_nan, minimum, where
from ..declaration import kernel
from ..formats.stored import Stored
from ..loops.strides import merged_axes
from ..nests import from_number, to_number
from ..nests.nest import Nest, run_nest
from ..nests.spans import NARROW, Cursor, Spacing, Span, spacing_of
from ..products.windows import Side, Sliding, read_sides, supports_window


def _met(side: Side, place: Value) -> tuple[Value, Value, Value]:
    """The start, the stop and the step of the positions within the image that a window meets."""
    start, gap = place * side.stride - side.padding, side.dilation
    stop = minimum(start + (side.size - 1) * gap + 1, side.length)
    return where(start < 0, gap - 1 - ~start % gap, start), stop, gap


@dataclass(frozen=True)
class MaxPool:
    """A task is one row of results, for a vector of images. The counters say which."""

    dtype: DType
    spacing: Spacing

    def emit(self, nest: Nest) -> None:
        images, x_stride, values_stride, indices_stride, *_ = nest.parameters
        down, across = read_sides(nest.parameters)
        with nest.each_task() as task, for_range(0, across.places) as column:
            (x, values, indices), (first_image, row) = task.arrays, task.counters
            span = Span(0, NARROW, minimum(images - first_image, NARROW))

            def element(i: Value, j: Value) -> tuple[Value, Value]:
                cursor = Cursor(x.after(i * down.step + j * across.step), self.spacing, x_stride)
                number = to_number(Stored(span.load(cursor), self.dtype))
                return number, (i * across.length + j).to(I64).repeat(NARROW)

            rows_met, columns_met = _met(down, row), _met(across, column)
            best, place = map(Variable, element(rows_met[0], columns_met[0]))
            with for_range(*rows_met) as i, for_range(*columns_met) as j:
                number, index = element(i, j)
                wins = (number > best.get()) | is_nan(number)
                best.set(where(wins, number, best.get()))
                place.set(where(wins, index, place.get()))
            bits = from_number(best.get(), self.dtype)
            span.store(Cursor(values.at(column), Spacing.STRIDED, values_stride), bits)
            span.store(Cursor(indices.at(column), Spacing.STRIDED, indices_stride), place.get())


@kernel(ops.max_pool2d, NUMBERS, supports=supports_window)
def max_pool2d(
    x: Layout,
    *,
    kernel_size: Pair,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    ceil_mode: bool,
    out: Selected,
) -> Run:
    layouts = [x, *(Layout(spec.shape, spec.dtype) for spec in out)]
    rows, columns = out.values.shape[-2:]
    leading = merged_axes(x.shape[:-2], [each.strides[:-2] for each in layouts])
    *batches, (images, *image_strides) = leading or [(1, 0, 0, 0)]
    axes = [
        *[(*batch, 0, 0) for batch in batches],
        (block_count(images, NARROW), *[NARROW * step for step in (*image_strides, 1)], 0),
        (rows, 0, layouts[1].strides[-2], layouts[2].strides[-2], 0, 1),
    ]
    sliding = Sliding(x, Window(kernel_size, stride, padding, dilation), (rows, columns))
    parameters = [images, *image_strides, *sliding.sides]
    body = MaxPool(x.dtype, spacing_of(image_strides[0], x.dtype.itemsize))
    return run_nest(body, layouts, axes, parameters, 4 * out.values.size * math.prod(kernel_size))
