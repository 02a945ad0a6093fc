"""The verdict on one case: several runs of the kernel, each held against the reference."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from ..ops.formats import FLOATS
from ..registry import Array, Device, Kernel, OpyardError, OutOfMemoryError, memory_stats
from ..registry.call.compare import Mismatch, compare, compare_call
from ..registry.core.float_mode import default_float_mode
from ..registry.device.scope import NEUTRAL, entered
from ..registry.kernel.plugins import host
from .benches import DeviceBench, FaultError, HostBench, call_op
from .case import LARGE_CASE, Case, parameter_of

# No one byte is a wrong answer in every dtype. These are mostly NaN, and a large number.
_FILLS = (0xFF, 0x7B)


class UncheckableError(OpyardError):
    """A case that says nothing about the kernel: it has no reference, or the device no room."""


@contextmanager
def _undisturbed() -> Iterator[None]:
    """No fallback, whatever the caller has set, and no warnings about the awkward values."""
    with (
        default_float_mode(),
        entered(NEUTRAL),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def reference_outputs(case: Case) -> Sequence[Array]:
    """What the reference makes of a case."""
    copies = [x.copy() for x in case.tensors.values()]
    try:
        with _undisturbed():
            return case.call.unpack(call_op(case, copies, Device(host.reference)))
    except Exception as error:
        raise UncheckableError(f"the reference can't run {case}: {_describe(error)}") from error


def find_fault(
    kernel: Kernel, device: Device, case: Case, *, once: bool = False
) -> FaultError | None:
    """What the kernel does wrong on a case that it takes. With `once`, a single run must do."""
    try:
        expected = reference_outputs(case)
    except UncheckableError as error:
        if kernel.backend != host.reference or isinstance(error.__cause__, TypeError | ValueError):
            raise
        return FaultError("exception", str(error))
    try:
        with _undisturbed():
            _judge(kernel, case, _runs(kernel, device, case, once), expected)
    except FaultError as fault:
        return fault.with_traceback(None)  # which would keep the device's buffers alive
    except (Exception, SystemExit) as error:
        if isinstance(error, OutOfMemoryError) and _is_too_big(case, device):
            raise UncheckableError(f"{device} has no room for {case}") from None
        return FaultError(type(error).__name__, f"The kernel raised {_describe(error)}")
    return None


def _runs(kernel: Kernel, device: Device, case: Case, once: bool) -> list[Sequence[Array]]:
    on_host = device.runtime is None
    bench = HostBench(case, device) if on_host else DeviceBench(case, device)
    fills: list[int | None] = [*_FILLS, None]
    if case.call.schema.in_place or (on_host and not (kernel.staged or kernel.signature.fills_out)):
        fills = [None, None]  # The kernel never sees `out`.
    if once:
        return [bench.run(case.tensors, fills[1])]
    if case.size <= LARGE_CASE:
        # What a kernel remembers of this call makes the next ones wrong. Its own result is not
        # judged, since these values may be ones that the op has no answer for.
        with suppress(Exception):
            bench.run({name: _decoy(case, name) for name in case.tensors}, fills[0])
    return [bench.run(case.tensors, fill) for fill in fills]


def _decoy(case: Case, name: str) -> Array:
    """Other values for a tensor. One that may hold indices or offsets is left alone."""
    values = case.tensors[name]
    if values.dtype in FLOATS:
        decoy = np.asarray(np.flip(values) * 3 + 1).astype(values.dtype)
    else:
        decoy = np.flip(values) if parameter_of(name) == case.call.schema.key else values
    with suppress(TypeError, ValueError):
        if name in case.call.checks:
            case.call.check_values(name, decoy)
        return np.asarray(decoy, order="C")
    return values


def _judge(
    kernel: Kernel, case: Case, runs: Sequence[Sequence[Array]], expected: Sequence[Array]
) -> None:
    call = case.call
    variation = next(filter(None, (_variation(case, run, runs[0]) for run in runs[1:])), None)
    for run in runs if variation else runs[:1]:
        if all(map(_same_bytes, run, expected)):
            continue
        tensors = call.spread(list(case.tensors.values()))
        results = call.pack(run), call.pack(expected)
        if mismatch := compare_call(case.op, tensors, case.attrs, *results, kernel.tolerance):
            raise FaultError("wrong", _explain(case, mismatch, runs, varies=bool(variation)))
    if variation and (element := variation.first):
        raise FaultError(
            "wrong",
            f"{variation.output}: the result varies from run to run. At {list(element.index)} it "
            f"was {element.expected}, and then {element.actual}.",
        )


def _variation(case: Case, run: Sequence[Array], first: Sequence[Array]) -> Mismatch | None:
    for name, ours, theirs in zip(case.call.output_names, run, first, strict=True):
        if not _same_bytes(ours, theirs) and (mismatch := compare(ours, theirs, output=name)):
            return mismatch
    return None


def _explain(case: Case, mismatch: Mismatch, runs: Sequence[Sequence[Array]], varies: bool) -> str:
    text = f"{mismatch.output}: {mismatch.summary}."
    if mismatch.first is None:
        return text
    text += f" The first is {mismatch.first}."
    if len(runs) > len(_FILLS):
        output = case.call.output_names.index(mismatch.output)
        held = [set(run[output][(*mismatch.first.index, None)].tobytes()) for run in runs]
        if held[: len(_FILLS)] == [{fill} for fill in _FILLS]:
            return f"{text} The kernel never wrote that element."
    return f"{text} The result varies from run to run." if varies else text


def _same_bytes(first: Array, second: Array) -> bool:
    return first.tobytes() == second.tobytes()


def _is_too_big(case: Case, device: Device) -> bool:
    """Whether the case may need more than the device has, with a kernel's scratch allowed for."""
    needed = sum(spec.nbytes for spec in (*case.call.inputs.values(), *case.call.outputs))
    return device.runtime is not None and 4 * needed > memory_stats(device).capacity


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
