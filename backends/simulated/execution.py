"""Runs a launch or a copy, and records which bytes hold a result afterwards."""

from collections.abc import Sequence

from ...registry import Launch, Operand
from ...registry.op.names import BUILT_IN_PREFIX
from .buffers import WRITTEN, Use
from .delegation import HostKernel
from .guards import BUFFER_GUARD, broken_guard, set_guards
from .kept_views import KeptViews
from .operands import check_values, describe, region_of, values_of
from .own_kernels import run_own_kernel
from .reports import LaunchError, RefusedError
from .unwritten import marks_of_result


def is_built_in(launch: Launch) -> bool:
    """Whether it runs only the host's kernel, or only a check of values."""
    return launch.kernel is None or type(launch.kernel.function) is HostKernel


def execute(
    launch: Launch, reads: Sequence[Use], writes: Sequence[Use], poison: int, kept: KeptViews
) -> None:
    if launch.in_place:
        try:
            check_values(launch)
        except (TypeError, ValueError) as error:
            raise RefusedError(error) from None
    for buffer, region in reads:
        if buffer.state and buffer.worst_mark(region) and launch.kernel:
            _execute_on_unwritten(launch.kernel.full_op_name, launch, reads, writes, poison, kept)
            return
    _run(launch, writes, poison, kept)
    for buffer, region in writes:
        buffer.mark(region, WRITTEN)


def _execute_on_unwritten(
    op: str,
    launch: Launch,
    reads: Sequence[Use],
    writes: Sequence[Use],
    poison: int,
    kept: KeptViews,
) -> None:
    if op.startswith(BUILT_IN_PREFIX):
        marks = [marks_of_result(op, launch, reads)]
        _run(launch, writes, poison, kept)
    else:
        # What the program's own op reads is not known, so it has to be found by trial.
        marks = run_own_kernel(launch, writes, poison, kept, reads_unwritten=True)
    for operand, (buffer, region), each in zip(launch.outputs, writes, marks, strict=True):
        buffer.mark(region or region_of(operand), each)


def _run(launch: Launch, writes: Sequence[Use], poison: int, kept: KeptViews) -> None:
    """The host's kernels check values themselves, and are trusted with the device's memory."""
    if not is_built_in(launch):
        run_own_kernel(launch, writes, poison, kept, reads_unwritten=False)
        return
    arrays = []
    for operand in launch.inputs:
        arrays.append(values_of(operand))
    for position, (buffer, region) in enumerate(writes):
        if region is None and not launch.in_place:
            buffer.prepare_to_overwrite(poison)
        _, _, spec, offset = launch.outputs[position]
        arrays.append(buffer.view(spec, offset))
    launch.fill(*arrays)
    for operand in launch.inputs + launch.outputs:
        if where := broken_guard(operand.buffer.block):
            set_guards(operand.buffer.block, BUFFER_GUARD)  # Or the next launch would be blamed.
            raise LaunchError(f"an overrun: the kernel wrote {where} of {describe(operand)}")


def copy_view(source: Operand, target: Operand, read: Use, write: Use) -> None:
    """Copy the elements, with the marks of those that nothing wrote."""
    origin, destination = region_of(source), region_of(target)
    buffer, region = write
    if region is None:
        buffer.prepare_to_overwrite(buffer.poison)
    destination.elements_in(buffer.data)[...] = origin.elements_in(source.buffer.data)
    if source.buffer.worst_mark(read[1]):
        buffer.mark(destination, source.buffer.marks_in(origin))
    else:
        buffer.mark(region, WRITTEN)
