"""Attention for one query, as each step of generation has. Vectors lie along the keys' rows."""

import math
from dataclasses import dataclass

from ....ops.formats import BOOL, FLOAT32
from ....registry import DType
from ..codegen.control import WIDE, Variable, for_range
from ..codegen.memory import Memory, large_scratch
from ..codegen.values import F32, F64, I32, Value, constant, maximum
from ..formats.stored import best_order
from ..maths import exp_of_nonpositive, multiply_add
from ..nests import Accumulator, Lines, Place
from ..nests.nest import Nest
from ..nests.spans import Cursor, Spacing, Span, each_span, prefetch
from .attention import finishing_factor, masked, operands, origin_for
from .dots import DOTS_AT_ONCE, dot_products
from .matrices import Matrix
from .packing import as_floats

_ROWS_AHEAD = 16
# So many keys are added up before their sum joins the total, which keeps long sums accurate.
_KEYS_AT_ONCE = 256


@dataclass(frozen=True)
class OneQuery:
    """As `Attention`, but with no routines. All rows but the mask's have adjacent elements."""

    dtype: DType
    mask: tuple[DType, Spacing] | None

    def emit(self, nest: Nest) -> None:
        scale, _, keys, *_ = nest.parameters
        with large_scratch(F32, (keys + DOTS_AT_ONCE) * 4) as scores, nest.each_task() as task:
            query, key, value, *masks, result = operands(nest, task)
            with for_range(0, keys, DOTS_AT_ONCE) as first:
                rows = key.some_rows(first, DOTS_AT_ONCE)
                products = dot_products(query.memory, rows, self.dtype)
                scores.store(first, products * scale.view(F64).to(F32))
            cursors, dtypes = [Cursor(scores.view(I32))], [FLOAT32]
            if self.mask:
                cursors.append(Cursor(masks[0].memory, self.mask[1], masks[0].column_stride))
                dtypes.append(self.mask[0])
            total = _weigh(Lines(cursors, dtypes, keys, ()))
            _mix(scores, value, finishing_factor(total, keys, bool(masks)), result, self.dtype)


def _weigh(line: Lines) -> Value:
    """Turn the scores into weights, and give their sum. Any mask is the second array."""
    peak, total = Accumulator(line, F32, maximum, -math.inf), Accumulator(line)

    def apply_mask(place: Place) -> None:
        scores = place.read(0)
        if len(line.dtypes) > 1:
            scores = masked(scores, as_floats(place.load(1)), line.dtypes[1] == BOOL)
            place.write(0, scores)
        peak.include(place, scores)

    def exponentiate(place: Place) -> None:
        weights = exp_of_nonpositive(place.read(0) - origin)
        total.include(place, weights)
        place.write(0, weights)

    line.each(apply_mask, lanes=0)
    origin = origin_for(peak.result())
    line.each(exponentiate, lanes=0)
    return total.result().to(F32)


def _mix(weights: Memory, value: Matrix, factor: Value, result: Matrix, dtype: DType) -> None:
    """The weighted sum of the rows of `value`, times a factor."""

    def visit(span: Span) -> None:
        order = best_order([dtype], dtype) if span.lanes == WIDE else None
        total = Variable(constant(0, F32, span.lanes))
        with for_range(0, value.rows, _KEYS_AT_ONCE) as first:
            block, partial = (
                value.some_rows(first, _KEYS_AT_ONCE),
                Variable(constant(0, F32, span.lanes)),
            )
            with for_range(0, block.rows) as key:
                row = Cursor(block.memory.after(key * block.row_stride))
                prefetch(row.element(span.start).after(_ROWS_AHEAD * block.row_stride), span.lanes)
                values = Place(span, [row], [dtype], order).read(0).arranged(order).unordered
                partial.set(multiply_add(values, weights.load(first + key), partial.get()))
            total.set(total.get() + partial.get())
        Place(span, [Cursor(result.memory)], [dtype]).write(
            0, Value((total.get() * factor).code, order)
        )

    each_span(value.columns, visit)
