"""The simulator behind the runtime interface."""

import os
import weakref
from functools import partial

from ...registry import Array, Launch, Layout, MemoryStats, Operand, Runtime
from .buffers import Buffer
from .execution import copy_view, execute, is_built_in
from .faults import Fault, poison
from .kept_views import KeptViews
from .memory import Ledger
from .operands import use_of, uses_of
from .ordering import Access, Event, Stream, Timeline
from .reports import LaunchError, user_site
from .scheduler import AT_A_WAIT, AT_ONCE, AT_ONCE_IF_IDLE, Scheduler


class SimulatedDevice(Scheduler):
    """The state of one device."""

    def __init__(self, name: str, index: int, capacity: int) -> None:
        self.timeline = Timeline(f"{name}:{index}", index)
        super().__init__(self.timeline)
        self.chip = name
        self.ledger = Ledger(self.timeline, capacity)
        self.kept_views = KeptViews()
        self.faults: list[Fault] = []
        _devices.add(self)

    def is_due_to_fail(self, kind: str) -> bool:
        counting = [fault for fault in self.faults if fault.kind == kind and not fault.fired]
        for fault in counting:
            fault.countdown -= 1
        return any(fault.fired for fault in counting)


class Simulator(Runtime):
    """The devices of one simulated chip."""

    checks_values = takes_views = tracks_unfinished_work = True

    def __init__(self, name: str, devices: int, capacity: int) -> None:
        self.devices = [SimulatedDevice(name, index, capacity) for index in range(devices)]

    def device_count(self) -> int:
        return len(self.devices)

    def allocate(self, device: int, nbytes: int) -> Buffer:
        state = self.devices[device]
        with state.lock:
            if state.faults and state.is_due_to_fail("allocation"):
                raise state.ledger.refusal(nbytes, user_site(), " This fault was injected.")
            return state.ledger.allocate(nbytes, user_site(), poison.get())

    def free(self, buffer: Buffer) -> None:
        self.devices[buffer.device].ledger.freed.append(buffer.number)

    def memory_stats(self, device: int) -> MemoryStats:
        with self.devices[device].lock:
            return self.devices[device].ledger.stats()

    def copy_in(self, buffer: Buffer, source: Array) -> None:
        buffer.overwrite(source)

    def copy_out(self, stream: Stream, buffer: Buffer, target: Array, wait: bool) -> None:
        state, watch, junk = self._home(stream), weakref.ref(target), poison.get()

        def download() -> None:
            if (array := watch()) is not None and wait:
                array[:] = buffer.data
            elif array is not None:
                state.outcomes.add_download(access, array, buffer.data, junk)

        if not wait:
            target.fill(junk)
        with state.lock:
            access = Access("to_host", user_site(), stream)
            state.submit(access, [(buffer, None)], [], download, AT_ONCE_IF_IDLE)
            if wait:
                state.wait(stream.record())

    def copy(self, stream: Stream, source: Buffer, target: Buffer) -> None:
        layout = Layout((source.nbytes,), "uint8")
        self.copy_view(stream, Operand("source", source, layout), Operand("target", target, layout))

    def copy_view(self, stream: Stream, source: Operand, target: Operand) -> None:
        state, read, write = self._home(stream), use_of(source), use_of(target)
        action = partial(copy_view, source, target, read, write)
        with state.lock:
            access = Access("a copy", user_site(), stream)
            state.submit(access, [read], [write], action, AT_ONCE_IF_IDLE)

    def launch(self, stream: Stream, launch: Launch) -> None:
        state = self.devices[stream.timeline.index]
        reads, writes = uses_of(launch)
        action = partial(execute, launch, reads, writes, poison.get(), state.kept_views)
        if launch.in_place:
            timing = AT_ONCE
        else:
            timing = AT_ONCE_IF_IDLE if is_built_in(launch) else AT_A_WAIT
        with state.lock:
            if state.faults and state.is_due_to_fail("launch"):
                action = partial(_fail, "the launch failed. This fault was injected.")
            state.submit(Access(launch.op, user_site(), stream), reads, writes, action, timing)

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
        stream, ticket, _ = event
        with self._home(stream).lock:
            # Work is never done by luck, but a loop that polls must end: the second ask waits.
            if not (wait or stream.host_saw(ticket) or ticket <= stream.polled):
                stream.polled = ticket
                return False
            self._home(stream).wait(event)
            return True

    def synchronize(self, device: int) -> None:
        with self.devices[device].lock:
            self.devices[device].wait(None)

    def _home(self, stream: Stream) -> SimulatedDevice:
        return self.devices[stream.timeline.index]


def _fail(message: str) -> None:
    raise LaunchError(message)


_devices: weakref.WeakSet[SimulatedDevice] = weakref.WeakSet()


def run_queued_work(chip: str) -> None:
    """Run the work of the chips of this name, which would otherwise keep them alive until exit."""
    for device in list(_devices):
        if device.chip == chip:
            with device.lock:
                device.run_queue()


def _start_in_child() -> None:
    for device in _devices:
        device.start_in_this_process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_in_child)
