"""Finds races from what the program has ordered, never from the order in which work ran."""

from collections.abc import Iterable
from typing import TypeAlias

from .ordering import Access, Stream
from .regions import Region, RegionIndex
from .reports import RaceError

# A region of None is the whole buffer.
Key: TypeAlias = tuple[Stream, Region | None]

_LONGEST_SCAN = 16


class AccessLog:
    """Reads or writes of one buffer: the last that each stream made of each region."""

    def __init__(self) -> None:
        self._accesses: dict[Key, Access] = {}
        self._index: RegionIndex[Key] | None = None
        self._prune_at = _LONGEST_SCAN
        # A stream that is known to follow every access here, and so need not look at them.
        self._follower: Stream | None = None

    def add(self, access: Access, region: Region | None, nbytes: int) -> None:
        if region is not None and 0 in region.shape:
            return
        key = access.stream, region
        if len(self._accesses) >= self._prune_at:
            self._prune(access, region)
        if self._follower is not access.stream:
            self._follower = None if self._accesses else access.stream
        if self._index is not None and key not in self._accesses:
            self._index.add(region or _whole(nbytes), key)
        self._accesses[key] = access

    def rival(self, stream: Stream, region: Region | None, nbytes: int) -> Access | None:
        """An access that shares bytes with the region, and that the stream does not follow."""
        if stream is self._follower:
            return None
        keys: Iterable[Key] = self._accesses
        if region is not None and len(self._accesses) > _LONGEST_SCAN:
            keys = self._indexed(nbytes).near(region)
        for key in keys:
            access, other = self._accesses[key], key[1]
            if not stream.follows(access) and (not (region and other) or region.overlaps(other)):
                return access
        if region is None:
            self._follower = stream
        return None

    def _indexed(self, nbytes: int) -> RegionIndex[Key]:
        if self._index is None:
            index: RegionIndex[Key] = RegionIndex()
            for key in self._accesses:
                index.add(key[1] or _whole(nbytes), key)
            self._index = index
        return self._index

    def _prune(self, new: Access, region: Region | None) -> None:
        """Drop what the host has waited for, and what the new access both covers and follows."""
        self._index = None
        self._accesses = {
            key: old
            for key, old in self._accesses.items()
            if not (new.stream.follows(old) if region in (None, key[1]) else old.seen)
        }
        self._prune_at = 2 * len(self._accesses) + _LONGEST_SCAN


def _whole(nbytes: int) -> Region:
    return Region(0, (nbytes,), (1,), 1)


class History:
    """Who has used a buffer since it was last written as a whole.

    The usual accesses, which are of the whole buffer from one stream, need no log.
    """

    nbytes: int
    _write: Access | None = None
    _read: Access | None = None
    _other_writes: AccessLog | None = None
    _other_reads: AccessLog | None = None

    def require_order(self, access: Access, region: Region | None, writes: bool) -> None:
        """Raise RaceError if this access would race with an earlier one."""
        if region is not None and 0 in region.shape:
            return
        if rival := self._rival(self._write, self._other_writes, access.stream, region):
            raise self._race(rival, "written", access, writes)
        if writes and (rival := self._rival(self._read, self._other_reads, access.stream, region)):
            raise self._race(rival, "read", access, writes)

    def add_read(self, access: Access, region: Region | None) -> None:
        if region is None and (self._read is None or self._read.stream is access.stream):
            self._read = access
        else:
            self._other_reads = self._other_reads or AccessLog()
            self._other_reads.add(access, region, self.nbytes)

    def add_write(self, access: Access, region: Region | None) -> None:
        if region is None:
            self._write = access
            self._read = self._other_reads = self._other_writes = None
        else:
            self._other_writes = self._other_writes or AccessLog()
            self._other_writes.add(access, region, self.nbytes)

    def _rival(
        self, whole: Access | None, log: AccessLog | None, stream: Stream, region: Region | None
    ) -> Access | None:
        if whole is not None and not stream.follows(whole):
            return whole
        return None if log is None else log.rival(stream, region, self.nbytes)

    def _race(self, rival: Access, verb: str, access: Access, writes: bool) -> RaceError:
        return RaceError(
            f"{access.op}: a race on {self}.\n"
            f"  It is {verb} by {rival},\n"
            f"  and {'written' if writes else 'read'} by {access}.\n"
            "  Nothing orders the two: make the second stream wait with wait_stream or "
            "wait_event, or synchronize the first."
        )
