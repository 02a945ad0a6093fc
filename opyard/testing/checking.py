"""Checks one case, one kernel, or a whole back end."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..registry import Device, Kernel, as_device, as_dtype, explain, kernels
from ..registry.core.float_mode import default_float_mode
from ..registry.device.scope import NEUTRAL, entered
from ..registry.kernel.plugins import host
from ..registry.op.catalog import op_name_set
from .benches import FaultError
from .case import Case
from .generation import NoCasesError, cases_for, ways_shared
from .report import Failure, KernelResult, Report
from .reproducer import write_reproducer
from .shrinking import shrink
from .trial import UncheckableError, find_fault

_MOST_TURNS = 5
_RUNS_TO_CALL_A_FAULT_STEADY = 3
_REPEATS_OF_AN_UNSTEADY_FAULT = 200


def check_backend(
    name: str | Device,
    *,
    ops: Any = None,
    dtypes: Any = None,
    seed: int = 0,
    imports: Sequence[str] = (),
    progress: Callable[[Sequence[Kernel]], Iterable[Kernel]] = iter,
) -> Report:
    """Run every kernel that a back end claims against the reference, with fallback off.

    `name` may have a device index. `ops` and `dtypes` narrow the choice of kernels. `imports` are
    modules or files that a reproducer must load to have the back end. `progress` wraps the list of
    kernels, as `rich.progress.track` does.
    """
    device = as_device(name)
    results = [
        check_kernel(kernel, index=device.index, seed=seed, imports=imports)
        for kernel in progress(chosen_kernels(device, ops, dtypes))
    ]
    return Report(str(device), seed, tuple(results))


def chosen_kernels(device: Device, ops: Any, dtypes: Any) -> list[Kernel]:
    """The device's kernels for one op or several, and one dtype or several; None is all."""
    found = kernels(backend=device.backend)
    if ops is not None:
        names = op_name_set(ops)
        found = [kernel for kernel in found if kernel.op in names]
    if dtypes is not None:
        several = isinstance(dtypes, Iterable) and not isinstance(dtypes, str | type)
        wanted = set(map(as_dtype, dtypes if several else [dtypes]))
        found = [kernel for kernel in found if kernel.dtype in wanted]
    return found


@default_float_mode()
def check_kernel(
    kernel: Kernel, *, index: int = 0, seed: int = 0, imports: Sequence[str] = ()
) -> KernelResult:
    """Run a record from `oy.kernels` on its cases until one fails, on the device of this index."""
    if not isinstance(seed, int) or seed < 0:
        raise ValueError(f"seed must be a whole number from 0 up, not {seed!r}")
    device, started = as_device(Device(kernel.backend, index)), time.perf_counter()
    # State and races belong to a function, so its dtypes take turns at repeating cases.
    turns = min(ways_shared(kernel), _MOST_TURNS)
    count, skipped, failure, problem = 0, [], None, None
    try:
        for number, case in enumerate(_cases_or_reason(kernel, seed)):
            try:
                fault = find_fault(kernel, device, case, once=number % turns != 0)
            except UncheckableError as reason:
                skipped.append(str(reason))
                continue
            count += 1
            if fault:
                failure = _failure(kernel, device, case, fault, imports)
                break
        if count == 0:
            problem = skipped[0]
    except NoCasesError as reason:
        problem = str(reason)
    seconds = time.perf_counter() - started
    return KernelResult(kernel, count, tuple(skipped), failure, problem, seconds)


@default_float_mode()
def check_case(device: str | Device, case: Case, *, repeat: int = 1) -> None:
    """Raise AssertionError unless the device's own kernel takes the case and gets it right."""
    with entered(NEUTRAL):
        specs = case.call.schema.grouped(case.call.tensors)
        explanation = explain(case.op, *specs, **case.attrs, device=device)
    if (kernel := explanation.selection.kernel) is None:
        raise AssertionError(f"No kernel of the device takes the case:\n{explanation}")
    target = explanation.device
    target = Device(kernel.backend) if target.backend == host.name else target
    for _ in range(repeat):
        if fault := find_fault(kernel, target, case):
            raise AssertionError(f"{case} on {target}\n{fault}")


def _cases_or_reason(kernel: Kernel, seed: int) -> Iterator[Case]:
    """Making cases runs users' code: the samples, the op's body and the kernel's `supports`."""
    try:
        yield from cases_for(kernel, seed)
    except NoCasesError:
        raise
    except Exception as error:
        raise NoCasesError(f"making its cases raised {type(error).__name__}: {error}") from error


def _failure(
    kernel: Kernel, device: Device, case: Case, fault: FaultError, imports: Sequence[str]
) -> Failure:
    # Several runs say more about a fault than the one that may have found it.
    case, fault = shrink(kernel, device, case, find_fault(kernel, device, case) or fault)
    message, repeat = str(fault), 1
    if not all(find_fault(kernel, device, case) for _ in range(_RUNS_TO_CALL_A_FAULT_STEADY)):
        message += " It does not fail every time, so earlier calls may matter."
        repeat = _REPEATS_OF_AN_UNSTEADY_FAULT
    reproducer = write_reproducer(device, case, imports, repeat)
    return Failure(kernel.op, kernel.dtype, case, message, reproducer)
