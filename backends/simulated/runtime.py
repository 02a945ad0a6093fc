"""The simulator behind the runtime interface."""

import os
import threading
import weakref

from ...registry import Array, Launch, MemoryStats, Runtime
from .execution import execute
from .faults import Fault, poison
from .memory import Buffer, Ledger
from .ordering import Access, Event, Stream, Timeline
from .reports import LaunchError, user_line
from .scheduler import Scheduler


class SimulatedDevice:
    """The state of one device, and the lock that guards it."""

    def __init__(self, name: str, index: int, capacity: int) -> None:
        self.lock = threading.RLock()
        self.timeline = Timeline(f"{name}:{index}", index)
        self.ledger = Ledger(self.timeline, capacity)
        self.scheduler = Scheduler(self.timeline)
        self.faults: list[Fault] = []
        _devices.add(self)

    def is_due_to_fail(self, kind: str) -> bool:
        counting = [fault for fault in self.faults if fault.kind == kind and not fault.fired]
        for fault in counting:
            fault.countdown -= 1
        return any(fault.fired for fault in counting)


class Simulator(Runtime):
    """The devices of one simulated chip."""

    checks_values = True
    tracks_unfinished_work = True

    def __init__(self, name: str, devices: int, capacity: int) -> None:
        self.devices = [SimulatedDevice(name, index, capacity) for index in range(devices)]

    def device_count(self) -> int:
        return len(self.devices)

    def allocate(self, device: int, nbytes: int) -> Buffer:
        state = self.devices[device]
        with state.lock:
            if state.is_due_to_fail("allocation"):
                raise state.ledger.refusal(nbytes, user_line(), " This fault was injected.")
            return state.ledger.allocate(nbytes, user_line(), poison.get())

    def free(self, buffer: Buffer) -> None:
        self._home(buffer).ledger.freed.append(buffer.number)

    def memory_stats(self, device: int) -> MemoryStats:
        with self.devices[device].lock:
            return self.devices[device].ledger.stats()

    def copy_in(self, buffer: Buffer, source: Array) -> None:
        state = self._home(buffer)
        with state.lock:
            state.scheduler.note_upload(buffer.nbytes)
        buffer.for_writing().data[:] = source

    def copy_out(self, stream: Stream, buffer: Buffer, target: Array, wait: bool) -> None:
        state, weak_target = self._home(stream), weakref.ref(target)

        def copy_now(_: Access) -> None:
            if (array := weak_target()) is not None:
                array[:] = buffer.for_reading().data

        def copy_at_next_wait(access: Access) -> None:
            state.scheduler.deliver_later(access, weak_target, buffer.for_reading().data)

        with state.lock:
            if wait:
                state.scheduler.submit("to_host", stream, [buffer], [], copy_now)
                state.scheduler.wait(stream.record())
            else:
                target.fill(poison.get())
                state.scheduler.submit("to_host", stream, [buffer], [], copy_at_next_wait)

    def copy(self, stream: Stream, source: Buffer, target: Buffer) -> None:
        def copy_bytes(_: Access) -> None:
            target.for_writing().data[:] = source.for_reading().data

        state = self._home(stream)
        with state.lock:
            state.scheduler.submit("the copy to out", stream, [source], [target], copy_bytes)

    def launch(self, stream: Stream, launch: Launch) -> None:
        def run(_: Access) -> None:
            if doomed:
                raise LaunchError("the launch failed. This fault was injected.")
            execute(launch, fill)

        state, fill = self._home(stream), poison.get()
        reads = [operand.buffer for operand in launch.inputs]
        writes = [operand.buffer for operand in launch.outputs]
        with state.lock:
            doomed = state.is_due_to_fail("launch")
            state.scheduler.submit(launch.op, stream, reads, writes, run)

    def create_stream(self, device: int) -> Stream:
        with self.devices[device].lock:
            return Stream(self.devices[device].timeline)

    def record_event(self, stream: Stream) -> Event:
        with self._home(stream).lock:
            return stream.record()

    def wait_event(self, stream: Stream, event: Event) -> None:
        with self._home(stream).lock:
            stream.wait(event)

    def poll_event(self, event: Event, wait: bool) -> bool:
        stream, state = event.stream, self._home(event.stream)
        ticket = event.clock[stream]
        with state.lock:
            # Work is never done by luck, but a loop that polls must end: the second ask waits.
            if not (wait or stream.host_saw(ticket) or ticket <= stream.polled):
                stream.polled = ticket
                return False
            state.scheduler.wait(event)
            return True

    def synchronize(self, device: int) -> None:
        with self.devices[device].lock:
            self.devices[device].scheduler.wait(None)

    def _home(self, thing: Buffer | Stream) -> SimulatedDevice:
        return self.devices[thing.timeline.index]


_devices: weakref.WeakSet[SimulatedDevice] = weakref.WeakSet()


def _forget_other_threads() -> None:
    """A forked child has no thread to finish what one was running; that work is still queued."""
    for device in _devices:
        device.lock, device.scheduler.running = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
