"""The plan of a traced call, and the way for a tool to step into each such call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from ..core.cache import Plan
from ..device.devices import Device
from ..op.inference import Call
from ..trace.records import CallRecord
from ..trace.tracing import recording
from .selection import Selection


class WatchedCall(NamedTuple):
    """A traced call that is about to run. `plan(tensors, out)` runs it."""

    record: CallRecord
    call: Call
    selection: Selection
    plan: Plan
    tensors: tuple[Any, ...]
    out: Any


Watcher: TypeAlias = Callable[[WatchedCall], Any]
_watcher: ContextVar[Watcher | None] = ContextVar("opyard watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Hand each traced call of a block to a function, which runs it and returns its result."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def traced(call: Call, device: Device, selection: Selection, plan: Plan) -> Plan:
    kernel = selection.kernel
    new_record = partial(
        CallRecord,
        op=call.schema.name,
        device=device,
        backend=selection.backend,
        dtype=call.dtype,
        inputs=tuple(call.inputs.values()),
        input_names=tuple(call.inputs),
        outputs=call.outputs,
        fallback=selection.fallback,
        decomposed=kernel is None,
        attrs=call.attrs,
        variant=kernel.variant if kernel else None,
        refusals=selection.refusals,
    )

    def record_and_run(tensors: tuple[Any, ...], out: Any) -> Any:
        record, watcher = new_record(), _watcher.get()
        with recording(record):
            if watcher is None:
                return plan(tensors, out)
            return watcher(WatchedCall(record, call, selection, plan, tensors, out))

    return record_and_run
