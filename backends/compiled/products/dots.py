"""The product of one row with rows of weights, which runs as fast as memory can supply them."""

from dataclasses import dataclass
from operator import add

from ....ops.formats import BFLOAT16
from ....registry import DType
from ..codegen.control import Variable
from ..codegen.memory import CACHE_LINE, Memory
from ..codegen.values import F32, I32, Value, constant, join, minimum
from ..formats.decode import decode
from ..formats.encode import Encoding, encode
from ..formats.stored import Stored
from ..maths import multiply_add
from ..nests.nest import Nest
from ..nests.spans import Cursor, Spacing, Span, each_span
from .matrices import LANES

DOTS_AT_ONCE = 4
_STEP = 2 * LANES
_ROWS_AHEAD = 2 * DOTS_AT_ONCE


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
            sums = dot_products(x, weights, row_stride, count, depth, self.dtype)
            places = Span(0, DOTS_AT_ONCE, count)
            if self.bias_spacing is not None:
                bits = places.load(Cursor(bias[0], self.bias_spacing, bias_stride))
                sums += decode(Stored(bits, self.dtype))
            places.store(Cursor(result), encode(sums, Encoding(self.dtype)))


def dot_products(
    x: Memory, matrix: Memory, row_stride: Value, count: Value, depth: Value, dtype: DType
) -> Value:
    """The products of x with the first `count` rows, in the lanes of one vector."""
    rows = [matrix.after(row_stride * minimum(count - 1, k)) for k in range(DOTS_AT_ONCE)]
    totals = [Variable(constant(0, F32, _STEP)) for _ in rows]

    def include(span: Span) -> None:
        factors = _decode_in_any_order(span.load(Cursor(x)), dtype)
        for row, total in zip(rows, totals, strict=True):
            for offset in range(0, _STEP * row.itemsize, CACHE_LINE):
                row.after(row_stride * _ROWS_AHEAD + offset).prefetch(span.start)
            values = _decode_in_any_order(span.load(Cursor(row)), dtype)
            total.set(multiply_add(factors, values, total.get()))

    each_span(depth, include, _STEP, _STEP)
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
