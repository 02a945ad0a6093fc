"""A device with memory of its own, joined to the runtime behind it."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from ..kernel.backend import Backend
from ..kernel.plugins import get_backend
from ..kernel.runtime import Runtime
from .devices import Device


@dataclass(frozen=True, eq=False)
class Context:
    """Arrays and streams hold one, so they outlive a back end that is withdrawn or replaced."""

    device: Device
    runtime: Runtime
    default_stream: Any


_contexts: WeakKeyDictionary[Backend, dict[int, Context]] = WeakKeyDictionary()


def context_of(device: Device) -> Context | None:
    """The device's one Context; None if it works on host memory."""
    runtime = device.runtime
    if runtime is None:
        return None
    known = _contexts.setdefault(get_backend(device.backend), {})
    if device.index not in known:
        # Of two threads that get here, both must end up with the same default stream.
        context = Context(device, runtime, runtime.create_stream(device.index))
        known.setdefault(device.index, context)
    return known[device.index]
