"""One simulated device's queue. Whenever work runs, it shows only to a wait that covers it."""

import threading
from collections.abc import Callable, Sequence
from contextvars import Context
from enum import Enum, auto
from typing import NamedTuple

from ...registry import DeviceError
from ...registry.core.exits import cancel_wait_at_exit, wait_at_exit
from ...registry.core.float_mode import default_float_mode
from ...registry.device.scope import current, run_in
from .buffers import Use
from .clocks import merged, ticket_at
from .delegation import KERNEL_SCOPE
from .ordering import Access, Event, Timeline
from .outcomes import Failure, Outcomes
from .reports import LaunchError, RefusedError, drop_frames

# Queued work keeps its operands in host memory. Past these limits it runs early, as on hardware.
_LONGEST_QUEUE = 256
_MOST_QUEUED_BYTES = 64 << 20
# At exit, a daemon thread may be stuck in a kernel, and so hold the device for ever.
_SECONDS_TO_WAIT_AT_EXIT = 10


class Timing(Enum):
    """When work runs."""

    AT_A_WAIT = auto()
    # For copies and built-in kernels: nothing shows when they ran, and queuing them costs time.
    AT_ONCE_IF_IDLE = auto()
    # For work that changes its inputs, and so could not be run again after Ctrl-C.
    AT_ONCE = auto()


# Reading a member from an Enum class is slow, and every launch would do it.
AT_A_WAIT, AT_ONCE_IF_IDLE, AT_ONCE = Timing


class Work(NamedTuple):
    access: Access
    reads: Sequence[Use]
    writes: Sequence[Use]
    action: Callable[[], None]


class Scheduler:
    """Its `lock` guards the whole device. Queued work that is interrupted runs again."""

    def __init__(self, timeline: Timeline) -> None:
        self.outcomes = Outcomes(timeline)
        self._timeline = timeline
        self._queue: dict[int, Work] = {}
        self._queued_bytes = 0
        self.start_in_this_process()

    def start_in_this_process(self) -> None:
        """A forked child has no thread to finish what one was running. That work stays queued."""
        self.lock = threading.RLock()
        self._running = self._is_waiting = False
        self._tickets_of_parent = self._timeline.tickets
        self._kernel_context = Context()
        self._kernel_context.run(current.set, KERNEL_SCOPE)

    def submit(
        self,
        access: Access,
        reads: Sequence[Use],
        writes: Sequence[Use],
        action: Callable[[], None],
        timing: Timing,
    ) -> None:
        """Queue work, unless it would race."""
        if self._timeline.streams > 1:
            for buffer, region in reads:
                buffer.require_order(access, region, False)
            for buffer, region in writes:
                buffer.require_order(access, region, True)
        if self._queue and not self._running and (timing is AT_ONCE or self._is_full()):
            self.run_queue()
        for buffer, region in reads:
            buffer.add_read(access, region)
        for buffer, region in writes:
            buffer.add_write(access, region)
        if timing is AT_A_WAIT or self._queue or self._running:
            self._enqueue(Work(access, reads, writes, action))
            return
        try:
            self._running = True
            self._kernel_context.run(self._run_one, access, reads, writes, action)
        finally:
            self._running = False

    def wait(self, event: Event | None, *, after: int = 0) -> None:
        """Wait for an event, or for the whole device, and raise the first error before it."""
        timeline = self._timeline
        if event is None:
            self._run(list(self._queue), is_waiting=True)
            timeline.synchronized = timeline.tickets
        else:
            self._run(self._queued_before(event), is_waiting=True)
            timeline.host_clock = merged(timeline.host_clock, event.clock)
        error = self.outcomes.collect(from_all_streams=event is None, after=after)
        self._release_if_idle()
        if error is not None:
            try:
                raise error
            finally:
                del error  # That cycle would keep the caller's arrays allocated.

    def run_queue(self) -> None:
        """Run all queued work now, without showing it to the host."""
        self._run(list(self._queue), is_waiting=False)
        self._release_if_idle()

    def _is_full(self) -> bool:
        return len(self._queue) >= _LONGEST_QUEUE or self._queued_bytes > _MOST_QUEUED_BYTES

    def _enqueue(self, work: Work) -> None:
        wait_at_exit(self._wait_at_exit)
        earlier = self._queued_bytes if self._queue else 0
        self._queued_bytes = earlier + sum(use[0].nbytes for use in (*work.reads, *work.writes))
        self._queue[work.access.ticket] = work

    def _queued_before(self, event: Event) -> list[int]:
        return [
            ticket
            for ticket, work in self._queue.items()
            if ticket <= ticket_at(event.clock, work.access.stream.slot)
        ]

    def _run(self, tickets: Sequence[int], *, is_waiting: bool) -> None:
        if not tickets:
            return
        if self._running:
            raise DeviceError(f"A kernel can't wait for {self._timeline.name}, which is running it")
        try:
            self._running, self._is_waiting = True, is_waiting
            run_in(KERNEL_SCOPE, self._run_each, tickets)
        finally:
            self._running = self._is_waiting = False

    @default_float_mode()
    def _run_each(self, tickets: Sequence[int]) -> None:
        """Only the queue holds the work, so each intermediate goes after its last use."""
        for ticket in tickets:
            self._run_one(*self._queue[ticket])
            del self._queue[ticket]

    def _run_one(
        self,
        access: Access,
        reads: Sequence[Use],
        writes: Sequence[Use],
        action: Callable[[], None],
    ) -> None:
        cause = None
        try:
            for buffer, region in reads:
                if buffer.state and (cause := buffer.cause_of_failure(region)):
                    raise LaunchError(f"{buffer} holds no result, because {cause}, failed")
            action()
            return
        except RefusedError as refusal:
            failure, writes = Failure(access, refusal.args[0]), ()
        except Exception as error:
            failure = Failure(access, error, inherited=cause is not None)
        if not self._is_waiting:
            drop_frames(failure.error)
        wait_at_exit(self._wait_at_exit)
        self.outcomes.add_failure(failure)
        del failure  # The error's traceback holds this frame, and that would be a cycle.
        for buffer, region in writes:
            buffer.mark_failed(region, cause or str(access))

    def _release_if_idle(self) -> None:
        if not (self._queue or self.outcomes.has_failures):
            cancel_wait_at_exit(self._wait_at_exit)

    def _wait_at_exit(self) -> None:
        """A forked child leaves its parent to report the work that was queued before the fork."""
        if self.lock.acquire(timeout=_SECONDS_TO_WAIT_AT_EXIT):
            try:
                self.wait(None, after=self._tickets_of_parent)
            finally:
                self.lock.release()
