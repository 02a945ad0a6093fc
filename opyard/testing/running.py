"""The runs of a kernel on one case. This is the part of a check that a worker process does."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeAlias

import numpy as np

from ..ops.formats import FLOATS
from ..registry import Array, Device, Kernel, OutOfMemoryError, memory_stats, use_kernel
from ..registry.core.float_mode import default_float_mode
from ..registry.device.scope import NEUTRAL, entered
from .case import LARGE_CASE, Case, parameter_of
from .device_bench import DeviceBench
from .faults import FaultError, UncheckableError, describe
from .host_bench import HostBench

Runs: TypeAlias = list[Sequence[Array]]

# No one byte is a wrong answer in every dtype. These are mostly NaN, and a large number.
FILLS = (0xFF, 0x7B)


@contextmanager
def undisturbed() -> Iterator[None]:
    """No fallback, whatever the caller has set, and no warnings about the awkward values."""
    with (
        default_float_mode(),
        entered(NEUTRAL),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def run_case(
    before_launch: Callable[[], None], kernel: Kernel, device: Device, case: Case, once: bool
) -> Runs | FaultError | UncheckableError:
    """The outputs of each run, or what stopped them. With `once`, a single run must do."""
    try:
        with undisturbed(), use_kernel(kernel):
            return _runs(before_launch, kernel, device, case, once)
    except FaultError as fault:
        return FaultError(fault.kind, str(fault))  # Its traceback would keep buffers alive.
    except (Exception, SystemExit) as error:
        if isinstance(error, OutOfMemoryError) and _is_too_big(case, device):
            return UncheckableError(f"{device} has no room for {case}")
        return FaultError(type(error).__name__, f"The kernel raised {describe(error)}")


def _runs(
    before_launch: Callable[[], None], kernel: Kernel, device: Device, case: Case, once: bool
) -> Runs:
    on_host = device.runtime is None
    bench = HostBench(case, device) if on_host else DeviceBench(case, device)
    fills: list[int | None] = [*FILLS, None]
    if case.call.schema.in_place or (on_host and not (kernel.staged or kernel.signature.fills_out)):
        fills = [None, None]  # The kernel never sees `out`.

    def run(tensors: Mapping[str, Array], number: int) -> Sequence[Array]:
        before_launch()
        if isinstance(bench, HostBench):
            return bench.run(tensors, fills[number])
        return bench.run(tensors, fills[number], padded=number == 1)

    if once:
        return [run(case.tensors, 1)]
    if case.size <= LARGE_CASE:
        # What a kernel remembers of this call makes the next ones wrong. Its own result is not
        # judged, since these values may be ones that the op has no answer for.
        with suppress(Exception):
            run({name: _decoy(case, name) for name in case.tensors}, 0)
    return [run(case.tensors, number) for number in range(len(fills))]


def _decoy(case: Case, name: str) -> Array:
    """Other values for a tensor. One that may hold indices or offsets is left alone."""
    values: Array = case.tensors[name]
    if values.dtype in FLOATS:
        decoy = np.asarray(np.flip(values) * 3 + 1).astype(values.dtype)
    else:
        decoy = np.flip(values) if parameter_of(name) == case.call.schema.key else values
    with suppress(TypeError, ValueError):
        if name in case.call.checks:
            case.call.check_values(name, decoy)
        return np.asarray(decoy, order="C")
    return values


def _is_too_big(case: Case, device: Device) -> bool:
    """Whether the case may need more than the device has, with a kernel's scratch allowed for."""
    calls = [each.call for each in (case, case.alongside) if each]
    needed = sum(x.nbytes + 8192 for call in calls for x in (*call.inputs.values(), *call.outputs))
    with suppress(Exception):
        return device.runtime is not None and 4 * needed > memory_stats(device).capacity
    return False
