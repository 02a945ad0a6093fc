"""The few greatest or least elements of each line, as sampling and routing to experts need them."""

from dataclasses import dataclass

from .... import ops
from ....ops.dtype_groups import MODEL_DTYPES
from ....ops.ordering import Selected
from ....registry import Layout
from ..codegen.control import Variable, if_then, while_loop
from ..codegen.launch import Run
from ..codegen.values import Value, is_nan, maximum, minimum
from ..declaration import kernel
from ..nests import Lines, Place, along_axis, do_nothing, to_number

_X, _VALUES, _INDICES = range(3)
# An element may move all those that are kept, so for more of them a sort is the quicker.
_MOST_KEPT = 128


@dataclass(frozen=True)
class TopK:
    """Each element is inserted among the best so far, which the results hold in order."""

    largest: bool

    def emit(self, lines: Lines) -> None:
        (k,) = lines.parameters

        def insert(place: Place) -> None:
            position, x = place.positions(k.kind), place.load(_X)
            slot = Variable(minimum(position, k))

            def beats_the_one_before() -> Value:
                other = lines.at(maximum(slot.get() - 1, 0)).load(_VALUES)
                high, low = map(to_number, (x, other) if self.largest else (other, x))
                return (slot.get() > 0) & ((high > low) | (is_nan(high) & ~is_nan(low)))

            def fill_slot(bits: Value, index: Value) -> None:
                with if_then(slot.get() < k):
                    lines.at(slot.get()).store(_VALUES, bits)
                    lines.at(slot.get()).store(_INDICES, index)

            with while_loop(beats_the_one_before):
                before = lines.at(slot.get() - 1)
                fill_slot(before.load(_VALUES).bits, before.load(_INDICES).bits)
                slot.set(slot.get() - 1)
            fill_slot(x.bits, position)

        lines.each(insert)


def _supports(x: Layout, *, axis: int) -> str | None:
    is_adjacent = x.shape[axis] > 1 and x.strides[axis] == x.dtype.itemsize
    return None if is_adjacent else "the axis has no adjacent elements"


@kernel(ops.topk, MODEL_DTYPES, limits={"k": range(_MOST_KEPT + 1)}, supports=_supports)
def topk(x: Layout, *, k: int, axis: int, largest: bool, out: Selected) -> Run:
    layouts = [x, *(Layout(spec.shape, spec.dtype) for spec in out)]
    return (
        along_axis(TopK(largest), layouts, axis, (k,), cost=8, is_serial=True) if k else do_nothing
    )
