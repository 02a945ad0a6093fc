"""opyard's runtime interface on OpenCL: buffers, in-order queues and events."""

import threading
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

import opyard as oy

# All three are optional in OpenCL, and results differ from the reference's without them.
_EXACT_FLOAT = cl.device_fp_config.DENORM | cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
_EXACT_DOUBLE = cl.device_fp_config.DENORM
_MOST_COMMANDS_IN_FLIGHT = 1024


class Device:
    """One OpenCL device, the count of its memory, and the commands that it has yet to finish."""

    def __init__(self, device: cl.Device) -> None:
        self.context, self.capacity = cl.Context([device]), device.global_mem_size
        self.largest_buffer = device.max_mem_alloc_size
        self.uploads = cl.CommandQueue(self.context)
        self.lock = threading.Lock()
        self.used = self.peak = 0
        self.freed: deque[int] = deque()  # sizes left by `free`, which must take no lock
        self.in_flight: deque[cl.Event] = deque()

    def bytes_in_use(self) -> int:
        while self.freed:
            self.used -= self.freed.popleft()
        return self.used


class Buffer(NamedTuple):
    device: Device
    memory: cl.Buffer
    nbytes: int


class Stream(NamedTuple):
    device: Device
    queue: cl.CommandQueue

    def issue(self, event: cl.Event) -> cl.Event:
        """Start a command, and keep its event for `synchronize`."""
        self.queue.flush()  # until then, neither a poll nor another queue need ever see it finish
        with self.device.lock:
            in_flight = self.device.in_flight
            in_flight.append(event)
            while in_flight and (len(in_flight) > _MOST_COMMANDS_IN_FLIGHT or _done(in_flight[0])):
                in_flight.popleft().wait()
        return event


class Tensor(NamedTuple):
    """What this back end's kernels get in place of an array."""

    stream: Stream
    memory: cl.Buffer
    spec: oy.Spec


def _done(event: cl.Event) -> bool:
    # A command that failed has a negative status, and waiting for it raises.
    return event.command_execution_status <= cl.command_execution_status.COMPLETE


def _is_exact(device: cl.Device) -> bool:
    floats = device.single_fp_config & _EXACT_FLOAT == _EXACT_FLOAT
    return floats and bool(device.double_fp_config & _EXACT_DOUBLE)


class OpenCL(oy.Runtime):
    """Every OpenCL device that has exact float32 and float64 arithmetic."""

    def __init__(self) -> None:
        try:
            platforms = cl.get_platforms()
        except cl.LogicError as error:
            raise OSError("no OpenCL driver is installed; see opyard-opencl's README") from error
        found = [device for platform in platforms for device in platform.get_devices()]
        self.devices = [Device(device) for device in found if _is_exact(device)]
        if not self.devices:
            raise OSError(
                f"none of {len(found)} OpenCL devices has float64, subnormals and exact division"
            )

    def device_count(self) -> int:
        return len(self.devices)

    def allocate(self, device: int, nbytes: int) -> Buffer:
        home = self.devices[device]
        with home.lock:
            # Drivers allocate on first use, and would report this from some later command.
            room = min(home.capacity - home.bytes_in_use(), home.largest_buffer)
            if nbytes > room:
                raise oy.OutOfMemoryError(
                    f"opencl:{device} has room for a buffer of {room:,} bytes, not {nbytes:,}"
                )
            # OpenCL has no empty buffers, and no empty copies.
            memory = cl.Buffer(home.context, cl.mem_flags.READ_WRITE, max(nbytes, 1))
            home.used += nbytes
            home.peak = max(home.peak, home.used)
        return Buffer(home, memory, nbytes)

    def free(self, buffer: Buffer) -> None:
        buffer.memory.release()  # the driver keeps it until the commands that use it are done
        buffer.device.freed.append(buffer.nbytes)

    def memory_stats(self, device: int) -> oy.MemoryStats:
        home = self.devices[device]
        with home.lock:
            return oy.MemoryStats(home.bytes_in_use(), home.peak, home.capacity)

    def copy_in(self, buffer: Buffer, source: NDArray[np.uint8]) -> None:
        if buffer.nbytes:
            # A blocking write only frees the source. Other queues need the command to be complete.
            cl.enqueue_copy(buffer.device.uploads, buffer.memory, source, is_blocking=False).wait()

    def copy_out(self, stream: Stream, buffer: Buffer, target: NDArray[Any], wait: bool) -> None:
        if buffer.nbytes:
            event = cl.enqueue_copy(stream.queue, target, buffer.memory, is_blocking=False)
        else:
            event = cl.enqueue_marker(stream.queue)
        stream.issue(event)
        if wait:
            event.wait()

    def copy(self, stream: Stream, source: Buffer, target: Buffer) -> None:
        stream.issue(cl.enqueue_copy(stream.queue, target.memory, source.memory))

    def launch(self, stream: Stream, launch: oy.Launch) -> None:
        operands = (*launch.inputs, *launch.outputs)
        launch.fill(*[Tensor(stream, each.buffer.memory, each.spec) for each in operands])

    def create_stream(self, device: int) -> Stream:
        return Stream(self.devices[device], cl.CommandQueue(self.devices[device].context))

    def record_event(self, stream: Stream) -> cl.Event:
        return stream.issue(cl.enqueue_marker(stream.queue))

    def wait_event(self, stream: Stream, event: cl.Event) -> None:
        stream.issue(cl.enqueue_barrier(stream.queue, wait_for=[event]))

    def poll_event(self, event: cl.Event, wait: bool) -> bool:
        if not (wait or _done(event)):
            return False
        event.wait()
        return True

    def synchronize(self, device: int) -> None:
        home = self.devices[device]
        with home.lock:
            while home.in_flight:
                home.in_flight.popleft().wait()


backend = oy.Backend("opencl", runtime=OpenCL(), interface=1)
