"""Runs a launch or a copy, and records which bytes hold a result afterwards."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from ...registry import Launch, Operand
from ...registry.op.names import BUILT_IN_PREFIX
from .buffers import WRITTEN, Use
from .delegation import HostKernel
from .guards import BUFFER_GUARD, broken_guard, new_block, poison_tail, set_guards
from .kept_views import KeptViews
from .operands import describe, region_of
from .own_kernels import run_own_kernel
from .reports import LaunchError
from .unwritten import marks_of_result


def is_built_in(launch: Launch) -> bool:
    """Whether it runs only the host's kernel, or only a check of values."""
    return launch.kernel is None or type(launch.kernel.function) is HostKernel


def execute(
    launch: Launch, reads: Sequence[Use], writes: Sequence[Use], poison: int, kept: KeptViews
) -> None:
    reads_unwritten = False
    for buffer, region in reads:
        if buffer.state and buffer.worst_mark(region):
            reads_unwritten = True
    marks: Sequence[Any] = (WRITTEN,) * len(writes)
    op = launch.kernel.full_op_name if launch.kernel else ""
    if reads_unwritten and op.startswith(BUILT_IN_PREFIX):
        marks, reads_unwritten = [marks_of_result(op, launch, reads)], False
    # What the program's own op reads is not known, so it has to be found by trial.
    if launch.kernel and (reads_unwritten or not is_built_in(launch)):
        found = run_own_kernel(launch, writes, poison, kept, reads_unwritten)
        marks = found or marks
    else:
        _run_on_buffers(launch, writes, poison)
    for operand, (buffer, region), each in zip(launch.outputs, writes, marks, strict=True):
        buffer.mark(region if each is WRITTEN else region or region_of(operand), each)


def copy_view(source: Operand, target: Operand, read: Use, write: Use) -> None:
    """Copy the elements, with the marks of those that nothing wrote."""
    origin, destination = region_of(source), region_of(target)
    buffer, region = write
    if region is None and buffer.block is None:
        buffer.block = new_block(buffer.nbytes, buffer.poison)
    destination.elements_in(buffer.data)[...] = origin.elements_in(source.buffer.data)
    if source.buffer.worst_mark(read[1]):
        buffer.mark(destination, source.buffer.marks_in(origin))
    else:
        buffer.mark(region, WRITTEN)


def _run_on_buffers(launch: Launch, writes: Sequence[Use], poison: int) -> None:
    """The host's kernels check values themselves, and are trusted with the device's memory."""
    arrays = []
    for _, buffer, spec, offset in launch.inputs:
        block = buffer.poisoned_block()
        array = ndarray(spec.shape, spec.dtype, block, BUFFER_GUARD + offset, spec.strides)
        array.setflags(False)
        arrays.append(array)
    for (_, buffer, spec, offset), (_, region) in zip(launch.outputs, writes, strict=True):
        if region is not None or launch.in_place:
            block = buffer.poisoned_block()
        elif (block := buffer.block) is None:
            block = buffer.block = new_block(buffer.nbytes, poison)
        else:
            poison_tail(block, poison)
        arrays.append(ndarray(spec.shape, spec.dtype, block, BUFFER_GUARD + offset, spec.strides))
    launch.fill(*arrays)
    for operand in launch.inputs + launch.outputs:
        if where := broken_guard(operand.buffer.block):
            set_guards(operand.buffer.block, BUFFER_GUARD)  # Or the next launch would be blamed.
            raise LaunchError(f"an overrun: the kernel wrote {where} of {describe(operand)}")
