"""A simulated device's memory: guarded storage, buffers, and the count of what is in use."""

import gc
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from ...registry import Array, MemoryStats, OutOfMemoryError, Spec
from ...registry.tensor.allocation import allocator
from .ordering import History, Timeline

LONGEST_GUARD = 4096
# No two neighbours are equal, so an overrun that writes any constant shows.
_GUARD_PATTERN = ((np.arange(LONGEST_GUARD) * 167 + 91) % 251).astype(np.uint8)
_BUFFER_GUARD = 256
_HOLDERS_NAMED = 3


class Storage:
    """Host bytes with a guard on each side."""

    def __init__(self, nbytes: int, guard: int = _BUFFER_GUARD) -> None:
        whole = allocator(Spec((nbytes + 2 * guard,), np.uint8))()
        self._before, self.data, self._after = whole[:guard], whole[guard:-guard], whole[-guard:]
        self.set_guards()

    def set_guards(self) -> None:
        self._before[:] = self._after[:] = _GUARD_PATTERN[: self._after.size]

    def view(self, spec: Spec, *, writable: bool) -> Array:
        array = self.data.view(spec.dtype).reshape(spec.shape)
        array.flags.writeable = writable
        return array

    def trespass(self) -> str | None:
        """Where a guard was written, if one was."""
        pattern = _GUARD_PATTERN[: self._after.size].tobytes()
        if self._after.tobytes() != pattern:
            return "past the end"
        return None if self._before.tobytes() == pattern else "before the start"


@dataclass(eq=False)
class Buffer:
    """Its host memory is taken on first use, so work that is still queued costs none.

    `failure` names the launch that should have filled it, and didn't.
    """

    timeline: Timeline
    number: int
    nbytes: int
    line: str
    poison: int
    storage: Storage | None = None
    failure: str | None = None
    history: History = field(default_factory=History)

    def for_reading(self) -> Storage:
        if self.storage is None:
            junk = Storage(self.nbytes)
            junk.data.fill(self.poison)
            self.storage = junk
        return self.storage

    def for_writing(self) -> Storage:
        if self.storage is None:
            self.storage = Storage(self.nbytes)
        return self.storage

    def __str__(self) -> str:
        return f"buffer {self.number} ({self.nbytes:,} bytes, allocated at {self.line})"


class Ledger:
    """Which buffers are alive. The device's lock guards all of it but `freed`."""

    def __init__(self, timeline: Timeline, capacity: int) -> None:
        self._timeline, self._capacity = timeline, capacity
        self._live: dict[int, tuple[int, str]] = {}
        self._count = self._used = self._peak = 0
        # A finaliser can run while that lock is held, so it only leaves the buffer's number here.
        self.freed: deque[int] = deque()

    def allocate(self, nbytes: int, line: str, poison: int) -> Buffer:
        if nbytes <= self._capacity and not self._fits(nbytes):
            gc.collect()  # arrays in a dead cycle are no fault of the program's
        if not self._fits(nbytes):
            raise self.refusal(nbytes, line, self._holders())
        self._count += 1
        self._live[self._count] = nbytes, line
        self._used += nbytes
        self._peak = max(self._peak, self._used)
        return Buffer(self._timeline, self._count, nbytes, line, poison)

    def stats(self) -> MemoryStats:
        self._settle()
        return MemoryStats(self._used, self._peak, self._capacity)

    def refusal(self, nbytes: int, line: str, detail: str) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"{self._timeline.name} is out of memory: {nbytes:,} bytes were asked for at {line}, "
            f"and {self.stats().used:,} of {self._capacity:,} are in use.{detail}"
        )

    def _fits(self, nbytes: int) -> bool:
        self._settle()
        return self._used + nbytes <= self._capacity

    def _settle(self) -> None:
        while self.freed:
            self._used -= self._live.pop(self.freed.popleft())[0]

    def _holders(self) -> str:
        held: Counter[str] = Counter()
        for nbytes, line in self._live.values():
            held[line] += nbytes
        largest = held.most_common(_HOLDERS_NAMED)
        return "".join(f"\n  {nbytes:,} bytes were allocated at {line}" for line, nbytes in largest)
