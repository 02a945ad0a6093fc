"""opyard's runtime interface on the SDK: buffers, queues and events."""

import weakref
from collections.abc import Callable
from ctypes import c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np
from chip_library import sdk
from numpy.typing import NDArray

import opyard as oy


class Tensor(NamedTuple):
    """What this back end's kernels get in place of an array."""

    queue: c_void_p
    buffer: c_void_p
    spec: oy.Spec


def _owned(create: Callable[..., int], destroy: Callable[..., None], argument: Any) -> c_void_p:
    """A new queue or event. opyard only drops these, so each is destroyed with its handle."""
    handle = c_void_p()
    create(argument, handle)
    # At exit, opyard may still wait for queued work.
    weakref.finalize(handle, destroy, handle.value).atexit = False
    return handle


class ChipRuntime(oy.Runtime):
    def device_count(self) -> int:
        return int(sdk.chip_device_count())

    def allocate(self, device: int, nbytes: int) -> c_void_p:
        # ctypes would silently keep only the low bits of a size that is too large for C.
        if nbytes > self.memory_stats(device).capacity:
            raise oy.OutOfMemoryError(f"csdk:{device} is too small for {nbytes:,} bytes")
        buffer = c_void_p()
        try:
            sdk.chip_allocate(device, nbytes, buffer)
        except oy.OutOfMemoryError:
            self.synchronize(device)  # Queued work may be all that holds other buffers.
            sdk.chip_allocate(device, nbytes, buffer)
        return buffer

    def free(self, buffer: c_void_p) -> None:
        sdk.chip_free(buffer)

    def memory_stats(self, device: int) -> oy.MemoryStats:
        used, peak, capacity = c_size_t(), c_size_t(), c_size_t()
        sdk.chip_memory_info(device, used, peak, capacity)
        return oy.MemoryStats(used.value, peak.value, capacity.value)

    def copy_in(self, buffer: c_void_p, source: NDArray[np.uint8]) -> None:
        sdk.chip_upload(buffer, source.ctypes.data, source.nbytes)

    def copy_out(
        self, stream: c_void_p, buffer: c_void_p, target: NDArray[np.uint8], wait: bool
    ) -> None:
        sdk.chip_download(stream, target.ctypes.data, buffer, target.nbytes, wait)

    def copy(self, stream: c_void_p, source: c_void_p, target: c_void_p) -> None:
        sdk.chip_copy(stream, target, source)

    def launch(self, stream: c_void_p, launch: oy.Launch) -> None:
        operands = (*launch.inputs, *launch.outputs)
        launch.fill(*[Tensor(stream, each.buffer, each.spec) for each in operands])

    def create_stream(self, device: int) -> c_void_p:
        return _owned(sdk.chip_queue_create, sdk.chip_queue_destroy, device)

    def record_event(self, stream: c_void_p) -> c_void_p:
        return _owned(sdk.chip_event_record, sdk.chip_event_destroy, stream)

    def wait_event(self, stream: c_void_p, event: c_void_p) -> None:
        sdk.chip_queue_wait(stream, event)

    def poll_event(self, event: c_void_p, wait: bool) -> bool:
        return bool(sdk.chip_event_query(event, wait))

    def synchronize(self, device: int) -> None:
        sdk.chip_synchronize(device)
