"""`trace`: records the calls and copies of a block."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..device.devices import Device
from ..device.scope import Scope, current, entered
from .locating import locate, locating
from .records import CallRecord, CopyRecord
from .summary import summary_table
from .timeline import chrome_trace


class Trace:
    """The `calls` and `copies` of a block, in the order they began. It prints as a table."""

    def __init__(self) -> None:
        self.calls: list[CallRecord] = []
        self.copies: list[CopyRecord] = []
        self.recording = True

    @property
    def fallbacks(self) -> list[CallRecord]:
        """The calls that ran on the host in place of their device."""
        return [call for call in self.calls if call.fallback]

    @property
    def bytes_copied(self) -> int:
        """The bytes that crossed between the host and devices, in either direction."""
        return sum(copy.nbytes for copy in self.copies)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in Chrome's trace format, which Perfetto opens."""
        import json  # kept out of `import opyard`

        text = json.dumps(chrome_trace(self.calls, self.copies))
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)

    def __repr__(self) -> str:
        return summary_table(self.calls, self.copies)


_traces: ContextVar[tuple[Trace, ...]] = ContextVar("opyard traces", default=())
_running: ContextVar[CallRecord | None] = ContextVar("opyard traced call", default=None)


@contextmanager
def trace() -> Iterator[Trace]:
    """Record what a block runs and copies, in this thread or task and the tasks that it starts."""
    log = Trace()
    token = _traces.set((*_traces.get(), log))
    try:
        with entered(Scope(traced=True)), locating():
            yield log
    finally:
        log.recording = False  # a task that was started inside may go on
        _traces.reset(token)


@contextmanager
def recording(record: CallRecord) -> Iterator[None]:
    """Put a call in the traces, with the time and the copies of the block that runs it."""
    outer = _running.get()
    record.depth = outer.depth + 1 if outer else 0
    record.module, record.phase = (outer.module, outer.phase) if outer else locate()
    for log in _open_traces():
        log.calls.append(record)
    try:
        _running.set(record)
        yield
    finally:
        record.seconds = time.perf_counter() - record.start
        _running.set(outer)


def begin_copy(direction: str, device: Device, nbytes: int) -> CopyRecord | None:
    """The record of a copy that is about to be made; None outside a trace."""
    if not current.get().traced:
        return None
    call = _running.get()
    return CopyRecord(direction, device, nbytes, call.op if call else None)


def end_copy(record: CopyRecord | None) -> None:
    """Put a copy in the traces, now that it has succeeded."""
    if record is None:
        return
    record.seconds = time.perf_counter() - record.start
    if call := _running.get():
        call.bytes_copied += record.nbytes
    for log in _open_traces():
        log.copies.append(record)


def _open_traces() -> list[Trace]:
    return [log for log in _traces.get() if log.recording]
