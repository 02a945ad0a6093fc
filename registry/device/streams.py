"""Streams and events, named as in PyTorch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, TypeVar

from ..core.errors import DeviceError
from ..kernel.runtime import MemoryStats
from .contexts import Context, context_of
from .scope import device_or_current
from .unfinished import note_wait, note_work, release_copied

Kind = TypeVar("Kind")

_chosen: ContextVar[Mapping[Context, Any]] = ContextVar(
    "opyard streams", default=MappingProxyType({})
)


class Stream:
    """A queue of work on one device. Its work runs in order, and in no order with other streams."""

    def __init__(self, device: Any = None) -> None:
        context = _own_context(device, "streams")
        self._bind(context, context.runtime.create_stream(context.device.index))

    def _bind(self, context: Context, handle: Any) -> "Stream":
        self._context, self._handle, self.device = context, handle, context.device
        return self

    def record_event(self) -> "Event":
        """An event that happens when all that is now queued here is done."""
        return Event().record(self)

    def wait_event(self, event: "Event") -> None:
        """Hold this stream's later work back until the event has happened."""
        context, handle = _require(Event, event, "wait_event")._recording()
        if context is self._context:
            context.runtime.wait_event(self._handle, handle)
        else:
            event.synchronize()  # only the host can order two devices

    def wait_stream(self, other: "Stream") -> None:
        """Hold this stream's later work back until all that is now queued on `other` is done."""
        self.wait_event(_require(Stream, other, "wait_stream").record_event())

    def query(self) -> bool:
        """Whether all of this stream's work is done."""
        return self.record_event().query()

    def synchronize(self) -> None:
        """Wait for this stream's work."""
        try:
            self.record_event().synchronize()
        finally:
            note_wait(self._context, self._handle)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._handle is other._handle

    def __hash__(self) -> int:
        return id(self._handle)

    def __repr__(self) -> str:
        return f"Stream({str(self.device)!r})"


class Event:
    """A point in a stream, which the host or another stream can wait for."""

    def __init__(self) -> None:
        self._recorded: tuple[Context, Any] | None = None

    def record(self, stream: Stream | None = None) -> "Event":
        """Mark the end of what is now queued on the stream, by default the current one."""
        stream = current_stream() if stream is None else _require(Stream, stream, "record")
        self._recorded = stream._context, stream._context.runtime.record_event(stream._handle)
        return self

    def wait(self, stream: Stream | None = None) -> None:
        """Make a stream wait for this event; by default the current one of the event's device."""
        if stream is None:
            stream = current_stream(self._recording()[0].device)
        _require(Stream, stream, "wait").wait_event(self)

    def query(self) -> bool:
        """Whether the event has happened."""
        context, handle = self._recording()
        return context.runtime.poll_event(handle, False)

    def synchronize(self) -> None:
        """Wait until the event has happened."""
        context, handle = self._recording()
        context.runtime.poll_event(handle, True)
        release_copied(context)

    def _recording(self) -> tuple[Context, Any]:
        # CUDA lets this pass, and the wait then orders nothing.
        if self._recorded is None:
            raise DeviceError("This event was never recorded; call event.record(stream) first")
        return self._recorded


@contextmanager
def use_stream(stream: Stream) -> Iterator[Stream]:
    """Queue a block's work for the stream's device on it, in this thread or task only."""
    context = _require(Stream, stream, "use_stream")._context
    others = {other: handle for other, handle in _chosen.get().items() if other is not context}
    token = _chosen.set({**others, context: stream._handle})  # the innermost goes last
    try:
        yield stream
    finally:
        _chosen.reset(token)


def stream_handle(context: Context) -> Any:
    """The runtime's object for the stream that work on this device goes to."""
    return _chosen.get().get(context, context.default_stream)


def stream_for_work(context: Context) -> Any:
    """`stream_handle`, for a caller who is about to queue something."""
    handle = stream_handle(context)
    if not context.runtime.tracks_unfinished_work:
        note_work(context, handle)
    return handle


def current_stream(device: Any = None) -> Stream:
    """The stream of the innermost `use_stream` for the device, else its default stream."""
    context = _own_context(device, "streams")
    return Stream.__new__(Stream)._bind(context, stream_handle(context))


def default_stream(device: Any = None) -> Stream:
    """The stream that the device uses outside any `use_stream`. All threads share it."""
    context = _own_context(device, "streams")
    return Stream.__new__(Stream)._bind(context, context.default_stream)


def synchronize(device: Any = None) -> None:
    """Wait for every stream of a device. On host memory there is nothing to wait for."""
    if context := _context_meant(device):
        try:
            context.runtime.synchronize(context.device.index)
        finally:
            note_wait(context)


def memory_stats(device: Any = None) -> MemoryStats:
    """The bytes that a device's arrays hold now and held at most, and its capacity."""
    context = _own_context(device, "memory figures")
    return context.runtime.memory_stats(context.device.index)


def _own_context(device: Any, wanted: str) -> Context:
    if context := _context_meant(device):
        return context
    raise DeviceError(f"{device_or_current(device)} works on host memory, so it has no {wanted}")


def _context_meant(device: Any) -> Context | None:
    """Where the default device is the host, a `use_stream` block implies its stream's device."""
    context = context_of(device_or_current(device))
    if context is None and device is None and _chosen.get():
        return list(_chosen.get())[-1]
    return context


def _require(kind: type[Kind], value: Any, taker: str) -> Kind:
    if not isinstance(value, kind):
        raise TypeError(f"{taker} takes an oy.{kind.__name__}, not {value!r}")
    return value
