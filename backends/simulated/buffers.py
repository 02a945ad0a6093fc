"""A buffer's memory, and which of its bytes hold a result."""

from typing import Any, TypeAlias

import numpy as np

from ...registry import Array, Layout
from .guards import BUFFER_GUARD, Block, data_of, new_block, poison_tail
from .races import History
from .regions import Region
from .reports import Site, line_of

# The marks of a byte. From FAILED up, a mark also says which launch should have written it.
WRITTEN, UNWRITTEN, FAILED = 0, 1, 2
_MIXED = -1
_MOST_CAUSES = 256 - FAILED
_NO_MARKS = np.empty(0, np.uint8)


class Buffer(History):
    """Its host memory is taken on first use, so work that is still queued costs none.

    `state` is the mark that all of its bytes have. While they differ, each has a mark of its own.
    """

    block: Block = None
    _marks: Array = _NO_MARKS
    _causes: tuple[str, ...] = ()
    _bytes_until_recount = 0

    def __init__(self, device: int, number: int, nbytes: int, site: Site, poison: int) -> None:
        self.device, self.number, self.nbytes = device, number, nbytes
        self.site, self.poison = site, poison
        self.state = UNWRITTEN if nbytes else WRITTEN

    def poisoned_block(self) -> Block:
        """Its memory, which is all poison if this is the first use."""
        if self.block is None:
            block = new_block(self.nbytes, self.poison)
            data_of(block).fill(self.poison)
            self.block = block
        return self.block

    @property
    def data(self) -> Array:
        return data_of(self.poisoned_block())

    def view(self, layout: Layout, offset: int) -> Array:
        block = self.poisoned_block() if self.block is None else self.block
        return np.ndarray(layout.shape, layout.dtype, block, BUFFER_GUARD + offset, layout.strides)

    def prepare_to_overwrite(self, poison: int) -> None:
        """For work that is trusted to write all of it: only the tail is poisoned."""
        if self.block is None:
            self.block = new_block(self.nbytes, poison)
        else:
            poison_tail(self.block, poison)

    def overwrite(self, data: Array) -> None:
        """Fill a new buffer."""
        block = new_block(self.nbytes, self.poison)
        memoryview(block)[BUFFER_GUARD:-BUFFER_GUARD] = data.data
        self.block, self.state = block, WRITTEN

    def marks_in(self, region: Region) -> Array:
        """The marks of a region, with a last axis for each element's bytes."""
        if self.state == _MIXED:
            return region.bytes_in(self._marks)
        return np.broadcast_to(np.uint8(self.state), (*region.shape, region.itemsize))

    def worst_mark(self, region: Region | None) -> int:
        if self.state != _MIXED:
            return self.state
        return int((self._marks if region is None else self.marks_in(region)).max(initial=WRITTEN))

    def cause_of_failure(self, region: Region | None) -> str | None:
        """The failed launch that should have written some of the region, if there is one."""
        mark = self.worst_mark(region) if self._causes else WRITTEN
        return self._causes[mark - FAILED] if mark >= FAILED else None

    def mark_failed(self, region: Region | None, cause: str) -> None:
        if region is None:
            self._causes = ()
        if cause not in self._causes:
            self._causes = (*self._causes[: _MOST_CAUSES - 1], cause)
        self.mark(region, FAILED + self._causes.index(cause))

    def mark(self, region: Region | None, marks: Any) -> None:
        """Give a region one mark, or an array of them that broadcasts to `marks_in(region)`."""
        if region is None:
            if self.state == _MIXED:
                self._marks = _NO_MARKS
            self.state = marks
            return
        if self.state != _MIXED:
            if np.all(marks == self.state):
                return
            self._marks = np.full(self.nbytes, self.state, np.uint8)
            self._bytes_until_recount, self.state = self.nbytes, _MIXED
        region.bytes_in(self._marks)[...] = marks
        # Looking at every mark only this often keeps a write's cost in step with its size.
        self._bytes_until_recount -= region.nbytes
        if self._bytes_until_recount <= 0:
            self._bytes_until_recount = self.nbytes
            if (lowest := int(self._marks.min())) == self._marks.max():
                self.mark(None, lowest)

    def __str__(self) -> str:
        return f"buffer {self.number} ({self.nbytes:,} bytes, allocated at {line_of(self.site)})"


# The part of a buffer that some work reads or writes. None is all of it.
Use: TypeAlias = tuple[Buffer, Region | None]
