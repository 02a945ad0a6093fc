"""A runtime as a C driver would have it: it knows nothing of views, and holds only addresses."""

import ctypes

import numpy as np

import opyard as oy


class ToyRuntime(oy.Runtime):
    """Work is queued, and runs at the next wait. All streams share one queue."""

    def __init__(self):
        self.queue, self.done = [], 0

    def device_count(self):
        return 1

    def allocate(self, device, nbytes):
        return np.zeros(nbytes, np.uint8)

    def free(self, buffer):
        pass

    def memory_stats(self, device):
        return oy.MemoryStats(0, 0, 1 << 30)

    def copy_in(self, buffer, source):
        buffer[:] = source

    def copy_out(self, stream, buffer, target, wait):
        address = target.ctypes.data
        self.queue.append(lambda: ctypes.memmove(address, buffer.ctypes.data, buffer.size))
        if wait:
            self.synchronize(0)

    def copy(self, stream, source, target):
        self.queue.append(lambda: np.copyto(target, source))

    def launch(self, stream, launch):
        operands = (*launch.inputs, *launch.outputs)
        arrays = [x.buffer.view(x.spec.dtype).reshape(x.spec.shape) for x in operands]
        self.queue.append(lambda: launch.fill(*arrays))

    def create_stream(self, device):
        return object()

    def record_event(self, stream):
        return self.done + len(self.queue)

    def wait_event(self, stream, event):
        pass

    def poll_event(self, event, wait):
        if wait:
            self.synchronize(0)
        return self.done >= event

    def synchronize(self, device):
        while self.queue:
            self.done += 1
            self.queue.pop(0)()


def registered_toy(name, inherits=None):
    return oy.register_backend(name, runtime=ToyRuntime(), inherits=inherits)
