"""Checks one case, one kernel, or a whole back end."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from ..registry import Device, Kernel, as_device, as_dtype, explain, kernels, use_kernel
from ..registry.core.float_mode import default_float_mode
from ..registry.device.devices import device_count
from ..registry.device.scope import NEUTRAL, entered
from ..registry.kernel.plugins import host
from ..registry.op.catalog import op_name_set
from .case import Case
from .examination import CaseSource, Examination
from .faults import HANG
from .report import Failure, KernelResult, Report, RuntimeResult
from .runtime_checks import run_runtime_tests
from .trial import find_fault
from .workers import DEFAULT_TIMEOUT, IN_PROCESS, runner_for

_MOST_HANGS_OF_A_FUNCTION = 2


@default_float_mode()
def check_backend(
    name: str | Device,
    *,
    ops: Any = None,
    dtypes: Any = None,
    seed: int = 0,
    imports: Sequence[str] = (),
    progress: Callable[[Sequence[Kernel]], Iterable[Kernel]] = iter,
    cases: CaseSource | None = None,
    stretch: bool = True,
    isolated: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    """Run every kernel that a back end claims against the reference, and test its runtime.

    Args:
        name: A back end, for all of its devices, or one device.
        ops: Only the kernels of this op, or of these.
        dtypes: Only the kernels of this dtype, or of these.
        seed: Which random cases to use.
        imports: Modules or files that a new process must load to have the back end.
        progress: Wraps the list of kernels, as `rich.progress.track` does.
        cases: Gives a kernel's cases, in place of the kit's own. If it has a method
            `covers(kernel)`, the kernels for which that is false are left out.
        stretch: Whether to try very long axes, and a tensor past 2^24 elements.
        isolated: Whether kernels run in a worker process, where they may crash or hang.
        timeout: The seconds that one launch may take in a worker.
    """
    device, results, hangs = as_device(name), [], Counter[int]()
    _require_seed(seed)
    covers = getattr(cases, "covers", lambda kernel: True)
    found = list(filter(covers, chosen_kernels(device, ops, dtypes)))
    stretched = one_for_each_function(found) if stretch else []
    with runner_for(isolated, timeout, imports) as runner:
        runtime = run_runtime_tests(_devices(device.backend, named_index(name)), runner)
        for kernel in progress(found):
            if hangs[id(kernel.function)] >= _MOST_HANGS_OF_A_FUNCTION:
                results.append(
                    KernelResult(kernel, 0, problem="its function hangs for other dtypes")
                )
                continue
            devices = _devices(kernel.backend, named_index(name))
            result = Examination(kernel, devices, runner, imports).result(
                seed, kernel in stretched, cases
            )
            hangs[id(kernel.function)] += (
                not result.ok and getattr(result.failure, "kind", "") == HANG
            )
            results.append(result)
    return Report(str(device), seed, tuple(results), runtime)


def check_runtime(name: str | Device) -> tuple[RuntimeResult, ...]:
    """Test every method of a back end's runtime, on one device or on all."""
    return run_runtime_tests(_devices(as_device(name).backend, named_index(name)), IN_PROCESS)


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


def named_index(name: str | Device) -> int | None:
    """The index of the device; None if only a back end is named."""
    return None if isinstance(name, str) and ":" not in name else as_device(name).index


def one_for_each_function(found: Sequence[Kernel]) -> list[Kernel]:
    """Limits on size belong to a function, so one dtype stands for all: float32 if it can."""
    chosen: dict[tuple[str, str, int], Kernel] = {}
    for kernel in sorted(found, key=lambda kernel: kernel.dtype != "float32"):
        chosen.setdefault((kernel.op, kernel.backend, id(kernel.function)), kernel)
    return list(chosen.values())


@default_float_mode()
def check_kernel(
    kernel: Kernel,
    *,
    index: int | None = None,
    seed: int = 0,
    imports: Sequence[str] = (),
    stretch: bool = True,
) -> KernelResult:
    """Run a record from `oy.kernels` on its cases until one fails, on one device or on all."""
    _require_seed(seed)
    examination = Examination(kernel, _devices(kernel.backend, index), IN_PROCESS, imports)
    return examination.result(seed, stretch)


@default_float_mode()
def failure_of(
    kernel: Kernel, device: str | Device, case: Case, imports: Sequence[str] = ()
) -> Failure | None:
    """The shrunk failure of a kernel on one case that it takes; None if it gets the case right."""
    target = as_device(device)
    if (fault := find_fault(kernel, target, case)) is None:
        return None
    return Examination(kernel, [target], IN_PROCESS, imports).failure(target, case, fault)


@default_float_mode()
def check_case(
    device: str | Device,
    case: Case,
    *,
    repeat: int = 1,
    variant: str | None = None,
    isolated: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    imports: Sequence[str] = (),
) -> None:
    """Raise AssertionError unless the device's own kernel takes the case and gets it right.

    `variant` picks a variant by its name, or with "" the kernel that has none. The other keywords
    are those of `check_backend`.
    """
    named = [
        kernel
        for kernel in kernels(case.op, as_device(device).backend, case.call.dtype)
        if (kernel.variant or "") == variant
    ]
    if variant is not None and not named:
        raise AssertionError(f"No kernel of the device is the variant {variant!r}")
    with entered(NEUTRAL), use_kernel(named[0]) if named else nullcontext():
        specs = case.call.schema.grouped(case.call.tensors)
        explanation = explain(case.op, *specs, **case.attrs, device=device)
    if (kernel := explanation.selection.kernel) is None:
        raise AssertionError(f"No kernel of the device takes the case:\n{explanation}")
    target = explanation.device
    target = Device(kernel.backend) if target.backend == host.name else target
    with runner_for(isolated, timeout, imports) as runner:
        for _ in range(repeat):
            if fault := find_fault(kernel, target, case, runner=runner):
                raise AssertionError(f"{case} on {target}\n{fault}")


def _devices(backend: str, index: int | None) -> list[Device]:
    indices = range(device_count(backend)) if index is None else [index]
    return [as_device(Device(backend, each)) for each in indices]


def _require_seed(seed: Any) -> None:
    if not isinstance(seed, int) or seed < 0:
        raise ValueError(f"seed must be a whole number from 0 up, not {seed!r}")
