"""Finds the first call that a device's kernel gets wrong, and lets the model run on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..registry import (
    Array,
    Device,
    Kernel,
    VerificationError,
    dtype_name,
    synchronize,
    to_host,
)
from ..registry.call.verify import verified
from ..registry.call.watching import WatchedCall
from ..registry.device.scope import NEUTRAL, entered
from ..registry.op.inference import Call
from ..testing import Case, failure_of
from ..testing.reproducer import write_reproducer
from ..workloads.cases import as_taken_by, case_with, cases_of
from ..workloads.entries import arguments_of

# How often a reproducer runs a call that was not seen to fail by itself.
_REPEATS = 200


@dataclass(frozen=True)
class Fault:
    """The first wrong call: where in the model it is, what is wrong, and a program to show it.

    `module` is a name from `named_modules`, so it is empty for the model itself. `part_of` is
    the op that the model called, if this call was made inside that one.
    """

    op: str
    dtype: str
    variant: str | None
    part_of: str | None
    module: str | None
    phase: str | None
    arguments: str
    message: str
    reproducer: str = field(repr=False)


class FaultFinder:
    """A watcher that verifies each call of a kernel, until one is wrong.

    Decompositions and fallbacks are opyard's own code, so they say nothing about the device. The
    parts of a decomposition are verified as calls of their own.
    """

    def __init__(self, device: Device) -> None:
        self.verified_calls = 0
        self._device, self._outer_op = device, ""
        self._first: tuple[WatchedCall, Kernel, str, dict[str, Array] | None] | None = None

    @property
    def has_found(self) -> bool:
        return self._first is not None

    def __call__(self, watched: WatchedCall) -> Any:
        record, call, selection, plan, tensors, out = watched
        if record.depth == 0 and not self.has_found:
            self._outer_op = record.op
        kernel = selection.kernel
        if kernel is None or selection.fallback or record.device != self._device:
            return plan(tensors, out)
        started, results = False, []

        def run_and_wait(tensors: tuple[Any, ...], out: Any) -> Any:
            nonlocal started
            started = True
            results.append(self._run(watched, kernel))
            return results[0]

        if self.has_found:
            return run_and_wait(tensors, out)
        try:
            verified(call, record.device, selection, run_and_wait)(tensors, out)
        except VerificationError as error:
            if not results:
                raise
            self._note(watched, kernel, str(error), _by_name(call, error.inputs))
        except Exception:
            if started:
                raise
            # Reading a view may itself need a faulty kernel. The call then meets it in a trace.
            run_and_wait(tensors, out)
        self.verified_calls += 1
        return results[0]

    def _run(self, watched: WatchedCall, kernel: Kernel) -> Any:
        """Wait after each call, so that an error is raised by the call that caused it."""
        try:
            result = watched.plan(watched.tensors, watched.out)
            synchronize(watched.record.device)
        except MemoryError:
            raise
        except Exception as error:
            message = f"The kernel at {kernel.source} raised {type(error).__name__}: {error}"
            self._note(watched, kernel, message, _inputs_if_readable(watched))
            raise
        return result

    def _note(
        self, watched: WatchedCall, kernel: Kernel, message: str, inputs: dict[str, Array] | None
    ) -> None:
        if self._first is None:
            self._first = watched._replace(tensors=(), out=None), kernel, message, inputs

    def fault(self, imports: Sequence[str] = ()) -> Fault | None:
        """What was found. Making the reproducer runs the kernel again, on smaller inputs."""
        if self._first is None:
            return None
        watched, kernel, message, inputs = self._first
        record, call = watched.record, as_taken_by(kernel, watched.call) or watched.call
        device = Device(kernel.backend, record.device.index)
        for case in _cases_to_try(call, inputs):
            if failure := failure_of(kernel, device, case, imports):
                reproducer = failure.reproducer
                break
        else:
            message += "\nThe call did not fail again by itself, so earlier calls may matter."
            reproducer = write_reproducer(device, case, imports, _REPEATS)
        return Fault(
            op=record.op,
            dtype=dtype_name(record.dtype),
            variant=record.variant,
            part_of=self._outer_op if record.depth else None,
            module=record.module,
            phase=record.phase,
            arguments=arguments_of(call),
            message=message,
            reproducer=reproducer,
        )


def _cases_to_try(call: Call, inputs: dict[str, Array] | None) -> Iterator[Case]:
    """Made-up values come first. They are short to write down, and give no weights away."""
    yield from cases_of(call)
    if inputs is not None:
        yield case_with(call, inputs)


def _by_name(call: Call, inputs: Sequence[Any]) -> dict[str, Array]:
    """From one value for each tensor parameter, of which the last may be a list."""
    flat = [*inputs[:-1], *inputs[-1]] if call.schema.tensor_list else inputs
    return dict(zip(call.inputs, (x for x in flat if x is not None), strict=True))


def _inputs_if_readable(watched: WatchedCall) -> dict[str, Array] | None:
    """A failed launch may have spoilt them, or the device."""
    with suppress(Exception), entered(NEUTRAL):
        named = zip(watched.call.inputs, watched.tensors, strict=True)
        return {name: np.array(to_host(x)) for name, x in named}
    return None
