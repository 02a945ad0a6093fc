"""Times a device's kernels, at a workload's shapes or at standard ones."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..registry import Device, Kernel, as_device, as_dtype, dtype_name, kernels
from ..registry.call.selection import select
from ..registry.device.scope import NEUTRAL
from ..registry.op.catalog import op_name_set
from ..registry.op.inference import Call
from ..testing import Case, cases_for
from ..testing.checking import chosen_kernels
from ..testing.faults import UncheckableError
from ..testing.generation import NoCasesError
from ..testing.trial import find_fault
from ..timing import Timing
from .cases import as_taken_by, cases_of
from .entries import Entry, identity
from .running import time_case
from .standard import standard_calls
from .workload import Workload


@dataclass(frozen=True)
class Measurement:
    """The time of one kernel on one call. Without a `kernel`, the call falls back to the host.

    A variant that is not `chosen` takes the call, but another comes before it. `share` is of the
    whole workload's time. There is no `timing` if the kernel is wrong, or can't be checked, and
    then `problem` says so.
    """

    call: Call
    count: int
    kernel: Kernel | None
    chosen: bool = True
    timing: Timing | None = None
    against: Timing | None = None
    share: float | None = None
    problem: str | None = None

    @property
    def ratio(self) -> float | None:
        """Its time over that of the other device, so above 1 is slower."""
        return self.timing.median / self.against.median if self.timing and self.against else None


def bench(
    device: str | Device,
    workload: Workload | None = None,
    *,
    against: str | Device = "cpu",
    ops: Any = None,
    dtypes: Any = None,
    seconds: float = 0.05,
    progress: Callable[[str], object] = lambda news: None,
) -> list[Measurement]:
    """Check and then time each kernel, for about `seconds` on each call. The worst come first.

    The worst is a wrong one, and then the one with the largest share of a workload, or without a
    workload the highest ratio to `against`. The variants that take a call stay together.
    """
    if not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a positive number, not {seconds!r}")
    device, against = as_device(device), as_device(against)
    if workload is None:
        jobs = _standard_jobs(device, ops, dtypes, progress)
    else:
        jobs = [(entry, None) for entry in workload.on(device) if _is_among(entry, ops, dtypes)]
    groups = []
    for number, (entry, case) in enumerate(jobs, start=1):
        call = entry.call
        progress(f"call {number} of {len(jobs)}: {call.schema.name} for {dtype_name(call.dtype)}")
        groups.append(list(_measured(entry, case, device, against, seconds)))
    if workload is not None:
        total = sum(_model_seconds(group[0]) for group in groups)
        for group in groups:
            if group[0].timing:
                group[0] = replace(group[0], share=_model_seconds(group[0]) / total)
    return [each for group in sorted(groups, key=_badness, reverse=True) for each in group]


def _is_among(entry: Entry, ops: Any, dtypes: Any) -> bool:
    names = [dtypes] if isinstance(dtypes, str) else dtypes
    has_dtype = dtypes is None or entry.call.dtype in set(map(as_dtype, names))
    return has_dtype and (ops is None or entry.call.schema.name in op_name_set(ops))


def _standard_jobs(
    device: Device, ops: Any, dtypes: Any, progress: Callable[[str], object]
) -> list[tuple[Entry, Case | None]]:
    """A kernel that takes no standard call is timed on the largest of the kit's cases."""
    jobs: dict[Hashable, tuple[Entry, Case | None]] = {}
    for kernel in chosen_kernels(device, ops, dtypes):
        progress(f"choosing shapes for {kernel.op}")
        calls = [call for call in standard_calls(kernel) if as_taken_by(kernel, call)]
        case = None if calls else _largest_case(kernel)
        for call in [case.call] if case else calls:
            jobs[identity(kernel.op, call.inputs.items(), call.attrs)] = Entry(call, 1), case
    return list(jobs.values())


def _largest_case(kernel: Kernel) -> Case:
    try:
        return max(cases_for(kernel, layouts=False), key=lambda case: case.size)
    except NoCasesError as error:
        raise ValueError(f"can't time {kernel!r} without a workload: {error}") from None


def _measured(
    entry: Entry, given: Case | None, device: Device, against: Device, seconds: float
) -> Iterator[Measurement]:
    """The kernel that the device chooses for a call, or its fallback, and then other variants."""
    call, count = entry.call, entry.count
    chosen = select(call, device, NEUTRAL).kernel
    variants = kernels(call.schema.full_name, chosen.backend) if chosen else []
    others = [kernel for kernel in variants if kernel is not chosen and as_taken_by(kernel, call)]
    for kernel in (chosen, *others):
        taken = (kernel and as_taken_by(kernel, call)) or call
        case, row = (
            given or next(cases_of(taken)),
            Measurement(taken, count, kernel, kernel is chosen),
        )
        if kernel and (problem := _problem(kernel, device, case)):
            yield replace(row, problem=problem)
            continue
        timing = time_case(case, device, kernel, seconds)
        can_compare = select(taken, against, NEUTRAL).found
        other = time_case(case, against, None, seconds) if can_compare else None
        yield replace(row, timing=timing, against=other)


def _problem(kernel: Kernel, device: Device, case: Case) -> str | None:
    try:
        fault = find_fault(kernel, Device(kernel.backend, device.index), case, once=True)
    except UncheckableError as reason:
        return f"It can't be checked: {reason}"
    return str(fault) if fault else None


def _model_seconds(measurement: Measurement) -> float:
    return measurement.count * measurement.timing.median if measurement.timing else 0.0


def _badness(group: Sequence[Measurement]) -> tuple[bool, float, float]:
    return any(each.problem for each in group), group[0].share or 0, group[0].ratio or 0
