"""One simulated device's queue. Work runs when something waits, and shows only to that wait."""

import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...registry import Array, Device, DeviceError
from ...registry.device.scope import NEUTRAL, Scope, run_in
from .memory import Buffer
from .ordering import Access, Event, Stream, Timeline
from .reports import LaunchError, amend, user_line

# Past these, queued work runs early, as it would on hardware. Its errors and downloads still wait.
_LONGEST_QUEUE = 256
_MOST_BYTES_UPLOADED_MEANWHILE = 64 << 20
_ERRORS_KEPT_PER_STREAM = 8
# Ops that a kernel calls run on the host, whatever the settings of the code that waits.
_KERNEL_SCOPE = NEUTRAL.over(Scope(Device("cpu")))


class Work(NamedTuple):
    access: Access
    reads: Sequence[Buffer]
    writes: Sequence[Buffer]
    action: Callable[[Access], None]


class Failure(NamedTuple):
    """An error that no wait has raised yet. It is `inherited` if an input had already failed."""

    access: Access
    error: Exception
    inherited: bool


class Delivery(NamedTuple):
    """Downloaded bytes that the host has not waited for."""

    access: Access
    target: weakref.ref[Array]
    data: Array


class Scheduler:
    """The device's lock guards it. Work that is interrupted stays queued, and runs again."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._queue: dict[int, Work] = {}
        self._failures: dict[Stream, list[Failure]] = {}
        self._deliveries: dict[int, Delivery] = {}
        self._uploaded_meanwhile = 0
        self.running = False

    def submit(
        self,
        op: str,
        stream: Stream,
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
        action: Callable[[Access], None],
    ) -> None:
        """Queue work, unless it would race."""
        if len(self._queue) >= _LONGEST_QUEUE:
            self._run(list(self._queue.values())[: _LONGEST_QUEUE // 2])
        access = Access(op, user_line(), stream, stream.next_ticket())
        for buffer in (*reads, *writes):
            buffer.history.require_order(access, buffer in writes, buffer)
        for buffer in reads:
            buffer.history.add_read(access)
        for buffer in writes:
            buffer.history.add_write(access)
        self._queue[access.ticket] = Work(access, reads, writes, action)

    def note_upload(self, nbytes: int) -> None:
        """Queued work keeps freed buffers in host memory, so there must not be too many."""
        self._uploaded_meanwhile = self._uploaded_meanwhile + nbytes if self._queue else 0
        if self._uploaded_meanwhile > _MOST_BYTES_UPLOADED_MEANWHILE:
            self._run(list(self._queue.values()))
            self._uploaded_meanwhile = 0

    def deliver_later(self, access: Access, target: weakref.ref[Array], data: Array) -> None:
        """Fill the target when the host waits for this work, if it still wants it by then."""
        if (array := target()) is not None:
            watch = weakref.ref(array, lambda _: self._deliveries.pop(access.ticket, None))
            self._deliveries[access.ticket] = Delivery(access, watch, data.copy())

    def wait(self, event: Event | None) -> None:
        """Wait for an event, or for the whole device, and raise the first error before it."""
        queued = self._queue.values()
        if event is None:
            self._run(list(queued))
            self._timeline.waited = self._timeline.tickets
        else:
            clock = event.clock
            self._run([w for w in queued if w.access.ticket <= clock.get(w.access.stream, 0)])
            for stream, ticket in clock.items():
                stream.waited = max(stream.waited, ticket)
        for access, target, data in self._deliveries.copy().values():
            if access.seen and (array := target()) is not None:
                array[:] = data
                del self._deliveries[access.ticket]
        if any(kept[0].access.seen for kept in self._failures.values()):
            # No local may hold the error: that cycle would keep the caller's arrays allocated.
            raise self._take_seen_failures()

    def _run(self, batch: Sequence[Work]) -> None:
        if not batch:
            return
        if self.running:
            raise DeviceError(f"A kernel can't wait for {self._timeline.name}, which is running it")
        try:
            self.running = True
            run_in(_KERNEL_SCOPE, self._run_each, batch)
        finally:
            self.running = False

    def _run_each(self, batch: Sequence[Work]) -> None:
        for work in batch:
            self._run_one(work)
            del self._queue[work.access.ticket]

    def _run_one(self, work: Work) -> None:
        spoilt = next((buffer for buffer in work.reads if buffer.failure), None)
        failure = None
        try:
            if spoilt:
                raise LaunchError(f"{spoilt} holds no result, because {spoilt.failure}, failed")
            work.action(work.access)
        except Exception as error:
            failure = spoilt.failure if spoilt else str(work.access)
            self._keep(Failure(work.access, error, spoilt is not None))
        for buffer in work.writes:
            buffer.failure = failure

    def _keep(self, failure: Failure) -> None:
        kept = self._failures.get(failure.access.stream, [])
        self._failures[failure.access.stream] = [*kept, failure][:_ERRORS_KEPT_PER_STREAM]

    def _take_seen_failures(self) -> Exception:
        """The first error that the host has waited for, with the others as notes."""
        seen = []
        for stream, failures in list(self._failures.items()):
            seen += [failure for failure in failures if failure.access.seen]
            self._failures[stream] = [failure for failure in failures if not failure.access.seen]
            if not self._failures[stream]:
                del self._failures[stream]
        first, *later = sorted(seen, key=lambda failure: failure.access.ticket)
        amend(first.error, first.access.op, f"This error is from {first.access}.")
        for other in later:
            if not other.inherited:
                first.error.add_note(f"Later, {other.access}, failed too: {other.error}")
        return first.error
