"""The product of one row with rows of weights, which runs as fast as memory can supply them."""

from dataclasses import dataclass
from operator import add

from ....ops.formats import BFLOAT16
from ....registry import DType
from ..codegen.control import Variable, for_range
from ..codegen.memory import CACHE_LINE
from ..codegen.values import F32, I32, Value, constant, join, minimum, pairwise
from ..formats.decode import decode
from ..formats.encode import Encoding, encode
from ..formats.stored import Stored
from ..maths import multiply_add
from ..nests.nest import Nest
from ..nests.spans import Cursor, Spacing, Span, each_partial_span
from .matrices import LANES

DOTS_AT_ONCE = 4
_STEP = 2 * LANES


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
            rows = [weights.after(row_stride * minimum(count - 1, k)) for k in range(DOTS_AT_ONCE)]
            totals = [Variable(constant(0, F32, _STEP)) for _ in rows]

            def include(span: Span) -> None:
                factors = self._decode(span.load(Cursor(x)))
                for row, total in zip(rows, totals, strict=True):
                    for offset in range(0, _STEP * row.itemsize, CACHE_LINE):
                        row.after(row_stride * DOTS_AT_ONCE + offset).prefetch(span.start)
                    values = self._decode(span.load(Cursor(row)))
                    total.set(multiply_add(factors, values, total.get()))

            with for_range(0, depth & -_STEP, _STEP) as start:
                include(Span(start, _STEP))
            with each_partial_span(depth, _STEP, depth & -_STEP) as span:
                include(span)
            sums, places = (
                _sum_of_each([total.get() for total in totals]),
                Span(0, DOTS_AT_ONCE, count),
            )
            if self.bias_spacing is not None:
                bits = places.load(Cursor(bias[0], self.bias_spacing, bias_stride))
                sums += decode(Stored(bits, self.dtype))
            places.store(Cursor(result), encode(sums, Encoding(self.dtype)))

    def _decode(self, bits: Value) -> Value:
        """The values in some fixed order. A shift and a mask part the bfloat16 of a pair."""
        if self.dtype != BFLOAT16:
            return decode(Stored(bits, self.dtype))
        pairs = bits.view(I32)
        return join([pairs << 16, pairs & ~0xFFFF]).view(F32)


def _sum_of_each(vectors: list[Value]) -> Value:
    """One vector, whose lane k is the sum of the lanes of vector k."""
    total = join([pairwise(add, vector.split(DOTS_AT_ONCE)) for vector in vectors])
    while total.lanes > len(vectors):
        total = total.pick(range(0, total.lanes, 2)) + total.pick(range(1, total.lanes, 2))
    return total
