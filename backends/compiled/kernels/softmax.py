"""Softmax and its logarithm, in three passes: the largest element, the sum, and the results."""

import math
from dataclasses import dataclass, replace

from .... import ops
from ....ops.formats import FLOATS
from ....registry import Layout, Spec
from .. import maths
from ..codegen.launch import Run
from ..codegen.memory import scratch
from ..codegen.values import F32, Value, maximum
from ..declaration import kernel
from ..formats.stored import working_kind
from ..nests import Accumulator, Lines, Place, along_axis
from ..nests.spans import Cursor

_X, _OUT = 0, 1
# A 16-bit line of up to this length keeps its exponentials on the stack.
_SHORT_LINE = 4096
_COST = 6


@dataclass(frozen=True)
class Softmax:
    is_short: bool

    def emit(self, lines: Lines) -> None:
        peak, total = _peak(lines), Accumulator(lines)
        in_output = lines.dtypes[_OUT].itemsize > 2
        on_stack = not in_output and self.is_short and lines.across is None
        kept = Cursor(scratch(F32, _SHORT_LINE if on_stack else 0))

        def exponentials(place: Place) -> Value:
            return maths.exp_of_nonpositive(place.read(_X) - peak)

        def add_up(place: Place) -> None:
            values = exponentials(place)
            total.include(place, values)
            if in_output:
                place.write(_OUT, values)
            elif on_stack:
                replace(place.span, count=None).store(kept, values.arranged(place.order).unordered)

        def scale_down(place: Place) -> None:
            if on_stack:
                values = replace(replace(place.span, count=None).load(kept), order=place.order)
            else:
                values = place.read(_OUT) if in_output else exponentials(place)
            place.write(_OUT, values * scale)

        lines.each(add_up)
        scale = (1 / total.result()).to(peak.kind)
        lines.each(scale_down)


@dataclass(frozen=True)
class LogSoftmax:
    def emit(self, lines: Lines) -> None:
        peak, total = _peak(lines), Accumulator(lines)
        lines.each(lambda at: total.include(at, maths.exp_of_nonpositive(at.read(_X) - peak)))
        log_total = maths.log(total.result()).to(peak.kind)
        lines.each(lambda at: at.write(_OUT, at.read(_X) - peak - log_total))


def _peak(lines: Lines) -> Value:
    """The largest element. A NaN may be missed, since the sum is NaN then anyway."""
    peak = Accumulator(lines, working_kind(lines.dtypes[_X]), maximum, -math.inf)
    lines.each(lambda place: peak.include(place, place.read(_X)))
    return peak.result()


@kernel(ops.softmax, FLOATS)
def softmax(x: Layout, *, axis: int, out: Spec) -> Run:
    is_short = x.dtype.itemsize == 2 and (x.shape or (1,))[axis] <= _SHORT_LINE
    return along_axis(Softmax(is_short), [x, Layout(out.shape, out.dtype)], axis, cost=_COST)


@kernel(ops.log_softmax, FLOATS)
def log_softmax(x: Layout, *, axis: int, out: Spec) -> Run:
    return along_axis(LogSoftmax(), [x, Layout(out.shape, out.dtype)], axis, cost=_COST)
