"""Which bytes of which buffers a launch reads and writes."""

from ...registry import Array, Launch, Operand
from .buffers import Use
from .regions import Region, dense_bytes

_STRIDED_COPY, _STRIDED_UPDATE = "opyard::strided_copy", "opyard::strided_update"


def region_of(operand: Operand) -> Region:
    spec = operand.spec
    return Region(operand.offset, spec.shape, spec.strides, spec.dtype.itemsize)


def use_of(operand: Operand) -> Use:
    _, buffer, spec, _ = operand
    if dense_bytes(spec.shape, spec.strides, spec.dtype.itemsize) == buffer.nbytes:
        return buffer, None
    return buffer, region_of(operand)


def uses_of(launch: Launch) -> tuple[list[Use], list[Use]]:
    """What it reads and what it writes, each in the order of the inputs and then the outputs.

    The two ops that stand in for a view get a whole buffer, but they use only that view of it.
    """
    reads, writes = [], []
    for operand in launch.inputs:
        reads.append(use_of(operand))
    for operand in launch.outputs:
        writes.append(use_of(operand))
    op = launch.kernel and launch.kernel.full_op_name
    if op == _STRIDED_COPY:
        reads = [_strided_use(launch, launch.inputs[0], launch.outputs[0])]
    elif op == _STRIDED_UPDATE:
        writes = [_strided_use(launch, launch.outputs[0], launch.inputs[0])]
    elif launch.in_place:
        reads += writes
    return reads, writes


def _strided_use(launch: Launch, whole: Operand, values: Operand) -> Use:
    (step,), attrs = whole.spec.strides, launch.attrs
    strides = tuple([step * stride for stride in attrs["strides"]])
    offset = whole.offset + step * attrs["offset"]
    return whole.buffer, Region(offset, values.spec.shape, strides, values.spec.dtype.itemsize)


def values_of(operand: Operand) -> Array:
    """A read-only array over the device's own memory."""
    array: Array = operand.buffer.view(operand.spec, operand.offset)
    array.setflags(False)  # type: ignore[call-arg]  # The keyword takes three times as long.
    return array


def check_values(launch: Launch) -> None:
    if launch.check:
        launch.check(*map(values_of, launch.inputs))


def describe(operand: Operand) -> str:
    return f"{operand.name}, {operand.spec} in {operand.buffer}"
