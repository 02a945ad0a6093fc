"""A runtime with queues and padded allocations, as a chip's driver has, and faults to switch on."""

from collections import deque

import numpy as np

import opyard as oy


class Memory:
    def __init__(self, device, nbytes):
        self.device, self.nbytes = device, nbytes
        self.data = np.zeros(nbytes + -nbytes % 16, np.uint8)


class Queue(deque):
    """Its work runs only when something waits for it."""

    def __init__(self, device):
        self.device, self.done = device, 0

    def run(self, until=None):
        while self and (until is None or self.done < until):
            work = self.popleft()
            self.done += 1
            work()


class Driver(oy.Runtime):
    def __init__(self, fault=None, devices=1, capacity=1 << 32):
        self.fault, self.devices, self.capacity = fault, devices, capacity
        self.queues, self.used, self.peak = [], [0] * devices, [0] * devices

    def _may_raise(self, method):
        if self.fault == f"{method} raises":
            raise NotImplementedError("not yet")

    def device_count(self):
        return self.devices

    def allocate(self, device, nbytes):
        if self.fault == "sizes have 32 bits":
            nbytes %= 1 << 32
        if self.used[device] + nbytes > self.capacity:
            raise oy.OutOfMemoryError("no room")
        self.used[device] += nbytes
        self.peak[device] = max(self.peak[device], self.used[device])
        return Memory(device, nbytes)

    def free(self, buffer):
        if self.fault != "free leaks":
            self.used[buffer.device] -= buffer.nbytes
        if self.fault == "free does not wait":
            buffer.data[:] = 0

    def memory_stats(self, device):
        self._may_raise("memory_stats")
        return oy.MemoryStats(self.used[device], self.peak[device], self.capacity)

    def copy_in(self, buffer, source):
        if self.fault == "copy_in keeps its source":
            buffer.data = source
        else:
            buffer.data[: buffer.nbytes] = source

    def copy_out(self, stream, buffer, target, wait):
        stream.append(lambda: np.copyto(target, buffer.data[: buffer.nbytes]))
        if wait:
            stream.run()

    def copy(self, stream, source, target):
        self._may_raise("copy")
        end = source.nbytes // 4 * 4 if self.fault == "copy drops a tail" else source.nbytes
        stream.append(lambda: np.copyto(target.data[:end], source.data[:end]))

    def launch(self, stream, launch):
        arrays = [
            np.ndarray(x.spec.shape, x.spec.dtype, x.buffer.data)
            for x in (*launch.inputs, *launch.outputs)
        ]
        if self.fault == "launches on the default stream":
            stream = next(each for each in self.defaults if each.device == stream.device)
        if self.fault == "launches on device 0" and stream.device != 0:
            arrays = [np.zeros_like(x) for x in arrays]
        if self.fault == "launches share one block of arguments":
            self.arguments = launch.fill, arrays
            stream.append(lambda: self.arguments[0](*self.arguments[1]))
        else:
            stream.append(lambda: launch.fill(*arrays))

    @property
    def defaults(self):
        return [oy.default_stream(f"driver:{k}")._handle for k in range(self.devices)]

    def create_stream(self, device):
        self.queues.append(Queue(device))
        return self.queues[-1]

    def record_event(self, stream):
        return stream, stream.done + len(stream)

    def wait_event(self, stream, event):
        self._may_raise("wait_event")
        if self.fault != "wait_event does nothing":
            stream.append(lambda: event[0].run(event[1]))

    def poll_event(self, event, wait):
        if wait or self.fault != "a poll always says yes":
            event[0].run(event[1])
        return True

    def synchronize(self, device):
        queues = [each for each in self.queues if each.device == device]
        for queue in queues[:1] if self.fault == "synchronize knows one stream" else queues:
            queue.run()
