"""What each method of the runtime interface must do. Kernels test `launch`."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from ..registry import Array, Device, Layout, Operand, Runtime
from .faults import FaultError, UncheckableError

_LARGEST_BUFFER = (1 << 20) + 3
# A stream gets this many copies to make, so that it is still busy when its order is tested.
_COPIES = 24
_MORE_THAN_ANY_DEVICE_HAS = 1 << 56
_LARGEST_CAPACITY_FILLED = 1 << 28
_SECONDS_OF_POLLING = 30


class Session:
    """One test's buffers, which are freed at its end, and two streams."""

    def __init__(self, device: Device) -> None:
        assert device.runtime is not None
        self.runtime: Runtime = device.runtime
        self.index, self.size = device.index, _LARGEST_BUFFER
        self._buffers: dict[int, Any] = {}
        self._targets: list[Array] = []
        self._rng = np.random.default_rng(0)
        with suppress(Exception):
            stats = self.runtime.memory_stats(self.index)
            self.size = min(self.size, (stats.capacity - stats.used) // 8)
        if self.size < 1:
            raise UncheckableError(f"{device} has no room for the test")
        self.first, self.second = (self.runtime.create_stream(self.index) for _ in range(2))

    def upload(self, size: int | None = None) -> tuple[Any, Array]:
        """A new buffer of random bytes, and those bytes."""
        data = self._rng.integers(256, size=self.size if size is None else size, dtype=np.uint8)
        buffer, source = self.runtime.allocate(self.index, data.size), data.copy()
        self._buffers[id(buffer)] = buffer
        self.runtime.copy_in(buffer, source)
        source += 1
        return buffer, data

    def free(self, buffer: Any) -> None:
        self.runtime.free(self._buffers.pop(id(buffer)))

    def download(self, stream: Any, buffer: Any, like: Array, wait: bool = True) -> Array:
        self._targets.append(target := ~like)
        self.runtime.copy_out(stream, buffer, target, wait)
        return target

    def slow_copy(self, stream: Any) -> tuple[Any, Any, Array]:
        """Queue a copy behind others. It gives the source, the target and the bytes copied."""
        (source, data), (target, _), (spare, _) = self.upload(), self.upload(), self.upload()
        for _ in range(_COPIES):
            self.runtime.copy(stream, target, spare)
        self.runtime.copy(stream, source, spare)
        self.runtime.copy(stream, spare, target)
        return source, target, data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):
            self.runtime.synchronize(self.index)
        for buffer in list(self._buffers.values()):
            with suppress(Exception):
                self.free(buffer)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise FaultError("runtime", message)


def _round_trip(s: Session) -> None:
    uploads = [s.upload(min(size, s.size)) for size in (0, 1, 17, 4099, s.size, s.size)]
    for buffer, data in uploads:
        message = f"{data.size:,} bytes did not come back from copy_out as copy_in was given them."
        _require(np.array_equal(s.download(s.first, buffer, data), data), message)


def _out_of_memory(s: Session) -> None:
    with suppress(MemoryError):
        s.runtime.free(s.runtime.allocate(s.index, _MORE_THAN_ANY_DEVICE_HAS))
        _require(False, "allocate gave a buffer of 2^56 bytes, and did not raise OutOfMemoryError.")
    _round_trip(s)


def _copy(s: Session) -> None:
    for size in (0, 1, min(4099, s.size), s.size):
        (source, data), (target, _) = s.upload(size), s.upload(size)
        s.runtime.copy(s.first, source, target)
        for buffer in (target, source):
            same = np.array_equal(s.download(s.first, buffer, data), data)
            _require(same, f"After a copy of {size:,} bytes, the two buffers don't both hold them.")
    _, target, data = s.slow_copy(s.second)
    _require(
        np.array_equal(s.download(s.second, target, data), data),
        "A stream's copies ran out of order.",
    )


def _copy_view(s: Session) -> None:
    (source, data), (target, expected) = s.upload(120), s.upload(120)
    layouts = Layout((3, 4), np.uint16, (2, 12)), Layout((3, 4), np.uint16, (-40, 4))
    operands = Operand("source", source, layouts[0], 6), Operand("target", target, layouts[1], 82)
    s.runtime.copy_view(s.first, *operands)
    origin, destination = (
        np.ndarray(x.spec.shape, x.spec.dtype, memory, x.offset, x.spec.strides)
        for x, memory in zip(operands, (data, expected), strict=True)
    )
    destination[...] = origin
    _require(
        np.array_equal(s.download(s.first, target, expected), expected),
        "copy_view wrote the wrong bytes.",
    )


def _waiting_for_an_event(s: Session) -> None:
    _, target, data = s.slow_copy(s.first)
    result = s.download(s.first, target, data, wait=False)
    _require(
        s.runtime.poll_event(s.runtime.record_event(s.first), True),
        "poll_event waited, and gave False.",
    )
    _require(
        np.array_equal(result, data), "poll_event returned from a wait before the work was done."
    )


def _polling_an_event(s: Session) -> None:
    _, target, data = s.slow_copy(s.first)
    result = s.download(s.first, target, data, wait=False)
    event, deadline = s.runtime.record_event(s.first), time.monotonic() + _SECONDS_OF_POLLING
    while not s.runtime.poll_event(event, False):
        _require(time.monotonic() < deadline, "The event never happened without a wait.")
        time.sleep(0.001)
    _require(np.array_equal(result, data), "poll_event gave True before the work was done.")


def _wait_event(s: Session) -> None:
    for producer, consumer in ((s.first, s.second), (s.second, s.first)):
        _, target, data = s.slow_copy(producer)
        s.runtime.wait_event(consumer, s.runtime.record_event(producer))
        same = np.array_equal(s.download(consumer, target, data), data)
        _require(same, "After wait_event, a stream ran ahead of the work before the event.")


def _synchronize(s: Session) -> None:
    results = []
    for stream in (s.first, s.runtime.create_stream(s.index)):
        _, target, data = s.slow_copy(stream)
        results.append((s.download(stream, target, data, wait=False), data))
    del stream  # Its work must go on.
    s.runtime.synchronize(s.index)
    _require(
        all(np.array_equal(*pair) for pair in results), "synchronize did not wait for every stream."
    )


def _memory_stats(s: Session) -> None:
    before = s.runtime.memory_stats(s.index)
    s.upload()
    after = s.runtime.memory_stats(s.index)
    if after.used == after.peak == 0:
        raise UncheckableError("memory_stats gives no figures, so leaks can't be found either.")
    _require(
        after.used >= before.used + s.size,
        f"After an allocation of {s.size:,} bytes, {before} became {after}.",
    )
    _require(after.used <= after.peak <= after.capacity, f"{after} is out of order.")


def _free(s: Session) -> None:
    before = s.runtime.memory_stats(s.index)
    # A small device is filled twice over, which finds a leak even if the figures hide it.
    rounds = 2 * before.capacity // s.size if before.capacity <= _LARGEST_CAPACITY_FILLED else 4
    for _ in range(rounds):
        try:
            s.runtime.free(s.runtime.allocate(s.index, s.size))
        except MemoryError:
            _require(False, "Allocating and freeing in turn ran out of memory, so free leaks.")
        s.runtime.synchronize(s.index)
    leaked = s.runtime.memory_stats(s.index).used - before.used
    _require(leaked <= 0, f"free leaks: {leaked:,} bytes stayed in use.")


def _free_with_work_queued(s: Session) -> None:
    source, target, data = s.slow_copy(s.first)
    s.free(source)
    s.upload()  # It may get the same memory.
    same = np.array_equal(s.download(s.first, target, data), data)
    _require(same, "free gave a buffer up while queued work had yet to read it.")


TESTS: dict[str, Callable[[Session], None]] = {
    "allocate, copy_in and copy_out": _round_trip,
    "out of memory": _out_of_memory,
    "copy": _copy,
    "copy_view": _copy_view,
    "poll_event with a wait": _waiting_for_an_event,
    "poll_event": _polling_an_event,
    "wait_event": _wait_event,
    "synchronize": _synchronize,
    "memory_stats": _memory_stats,
    "free": _free,
    "free with work queued": _free_with_work_queued,
}
