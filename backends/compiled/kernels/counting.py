"""Sums of integers, and running sums. Both are taken in 64 bits."""

from dataclasses import dataclass

from .... import ops
from ....ops.dtype_groups import INT64, MODEL_DTYPES, WHOLES
from ....ops.formats import BOOL, FLOATS
from ....registry import Layout, Spec
from ..codegen.control import Variable
from ..codegen.launch import Run
from ..codegen.values import F64, I64, Value, constant
from ..declaration import kernel
from ..formats.stored import working_kind
from ..nests import Accumulator, Lines, Place, along_axis, from_number, to_number
from ..nests.reducing import reduce_by_lines


def _widened(place: Place) -> Value:
    x = to_number(place.load(0), F64)
    return x if x.is_float else x.to(I64, signed=True)


@dataclass(frozen=True)
class IntegerSum:
    def emit(self, lines: Lines) -> None:
        total = Accumulator(lines, I64)
        lines.each(lambda place: total.include(place, _widened(place)))
        lines.start.store(1, total.result())


@dataclass(frozen=True)
class RunningSum:
    def emit(self, lines: Lines) -> None:
        kind = F64 if lines.dtypes[0] in FLOATS else I64
        narrower = working_kind(lines.dtypes[0]) if kind == F64 else I64
        total = Variable(constant(-0.0, kind, lines.start.span.lanes))

        def visit(place: Place) -> None:
            total.set(total.get() + _widened(place))
            place.store(1, from_number(total.get().to(narrower), lines.dtypes[1]))

        lines.each(visit)


@kernel(ops.reduce_sum, (*WHOLES, BOOL))
def reduce_sum(x: Layout, *, axis: tuple[int, ...], keepdims: bool) -> Run:
    if not x.size:
        return lambda _, out: out.fill(0)
    return reduce_by_lines(IntegerSum(), x, axis, INT64, INT64)


@kernel(ops.cumsum, MODEL_DTYPES)
def cumsum(x: Layout, *, axis: int, out: Spec) -> Run:
    layouts = [x, Layout(out.shape, out.dtype)]
    return along_axis(RunningSum(), layouts, axis, cost=4, is_serial=True)
