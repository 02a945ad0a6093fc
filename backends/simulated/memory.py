"""A simulated device's allocations, and the count of what is in use."""

import gc
from collections import Counter, deque

from ...registry import MemoryStats, OutOfMemoryError
from .buffers import Buffer
from .ordering import Timeline
from .reports import Site, line_of

_HOLDERS_NAMED = 3


class Ledger:
    """Which buffers are alive. The device's lock guards all of it but `freed`."""

    def __init__(self, timeline: Timeline, capacity: int) -> None:
        self._timeline, self._capacity = timeline, capacity
        self._live: dict[int, tuple[int, Site]] = {}
        self._count = self._used = self._peak = 0
        # A finaliser can run while that lock is held, so it only leaves the buffer's number here.
        self.freed: deque[int] = deque()

    def allocate(self, nbytes: int, site: Site, poison: int) -> Buffer:
        if self._bytes_used() + nbytes > self._capacity:
            if nbytes <= self._capacity:
                gc.collect()  # Arrays in a dead cycle are no fault of the program's.
            if self._bytes_used() + nbytes > self._capacity:
                raise self.refusal(nbytes, site, self._holders())
        self._count += 1
        self._live[self._count] = nbytes, site
        self._used += nbytes
        if self._used > self._peak:
            self._peak = self._used
        return Buffer(self._timeline.index, self._count, nbytes, site, poison)

    def stats(self) -> MemoryStats:
        return MemoryStats(self._bytes_used(), self._peak, self._capacity)

    def refusal(self, nbytes: int, site: Site, detail: str) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"{self._timeline.name} is out of memory: {nbytes:,} bytes were asked for at "
            f"{line_of(site)}, and {self._bytes_used():,} of {self._capacity:,} are in use.{detail}"
        )

    def _bytes_used(self) -> int:
        while self.freed:
            self._used -= self._live.pop(self.freed.popleft())[0]
        return self._used

    def _holders(self) -> str:
        held: Counter[str] = Counter()
        for nbytes, site in self._live.values():
            held[line_of(site)] += nbytes
        largest = held.most_common(_HOLDERS_NAMED)
        return "".join(f"\n  {nbytes:,} bytes were allocated at {line}" for line, nbytes in largest)
