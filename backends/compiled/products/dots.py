"""The product of one row with rows of weights, which runs as fast as memory can supply them."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

from ....ops.formats import BFLOAT16
from ....ops.layout import block_count
from ....registry import DType, Layout
from ..codegen.control import Variable
from ..codegen.launch import Run
from ..codegen.memory import Memory
from ..codegen.values import F32, I32, Value, constant, join, minimum, word
from ..formats.decode import decode
from ..formats.encode import Encoding, encode
from ..formats.stored import Stored
from ..maths import multiply_add
from ..nests.nest import Nest, run_nest
from ..nests.spans import Cursor, Spacing, Span, each_span, prefetch, spacing_of
from .matrices import Matrix, batch_axes
from .packing import LANES

DOTS_AT_ONCE = 4
_STEP = 2 * LANES
_ROWS_AHEAD = 2 * DOTS_AT_ONCE


def row_product(layouts: Sequence[Layout]) -> Run:
    """The layouts are those of the row, the transposed weights, any bias, and the result."""
    batches, (_, (_, row_stride), *others) = batch_axes(layouts)
    result, depth = layouts[-1], layouts[0].shape[-1]
    steps = [0, row_stride, *[across for _, across in others]]
    tasks = (block_count(result.shape[-1], DOTS_AT_ONCE), *[DOTS_AT_ONCE * k for k in (*steps, 1)])
    bias_spacing = spacing_of(steps[2], result.dtype.itemsize) if len(others) > 1 else None
    parameters = (result.shape[-1], depth, row_stride, steps[2])
    axes = [*[(*batch, 0) for batch in batches], tasks]
    return run_nest(
        Dots(result.dtype, bias_spacing), layouts, axes, parameters, result.size * depth
    )


@dataclass(frozen=True)
class Dots:
    """The arrays are the row, the weights, any bias, and the result.

    The parameters are the number of dot products and their length, the stride between rows of
    weights, and the bias's stride. The counter is a task's first dot product.
    """

    dtype: DType
    bias_spacing: Spacing | None

    def emit(self, nest: Nest) -> None:
        dots, depth, row_stride, bias_stride = nest.parameters
        with nest.each_task() as task:
            x, weights, *bias, result = task.arrays
            count = minimum(dots - task.counters[0], DOTS_AT_ONCE)
            sums = dot_products(
                x, Matrix(weights, count, depth, row_stride, word(x.itemsize)), self.dtype
            )
            places = Span(0, DOTS_AT_ONCE, count)
            if self.bias_spacing is not None:
                bits = places.load(Cursor(bias[0], self.bias_spacing, bias_stride))
                sums += decode(Stored(bits, self.dtype))
            places.store(Cursor(result), encode(sums, Encoding(self.dtype)))


def dot_products(x: Memory, matrix: Matrix, dtype: DType) -> Value:
    """The products of x with a few rows of adjacent elements, in the lanes of one vector."""
    rows = [matrix.row(k) for k in range(DOTS_AT_ONCE)]
    totals = [Variable(constant(0, F32, _STEP)) for _ in rows]

    def include(span: Span) -> None:
        factors = _decode_in_any_order(span.load(Cursor(x)), dtype)
        for row, total in zip(rows, totals, strict=True):
            prefetch(row.after(matrix.row_stride * _ROWS_AHEAD).at(span.start), _STEP)
            values = _decode_in_any_order(span.load(Cursor(row)), dtype)
            total.set(multiply_add(factors, values, total.get()))

    each_span(matrix.columns, include, _STEP, _STEP)
    sums = join([add(*total.get().split(LANES)) for total in totals])
    while sums.lanes > DOTS_AT_ONCE:
        sums = sums.pick(range(0, sums.lanes, 2)) + sums.pick(range(1, sums.lanes, 2))
    return sums


def _decode_in_any_order(bits: Value, dtype: DType) -> Value:
    """A shift and a mask part the two bfloat16 of a word."""
    if dtype != BFLOAT16:
        return decode(Stored(bits, dtype))
    pairs = bits.view(I32)
    return join([pairs << 16, pairs & ~0xFFFF]).view(F32)
