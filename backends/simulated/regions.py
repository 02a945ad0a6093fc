"""The bytes of a buffer that a view covers, and whether two views share any."""

import math
from collections.abc import Iterator
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ...registry import Array

Key = TypeVar("Key")

# NumPy's exact test can take exponential time on odd strides. Past this, the bytes are marked.
_MOST_OVERLAP_WORK: Any = 100_000


class Region(NamedTuple):
    """A view's elements. The offset and the strides count bytes."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        if 0 in self.shape:
            return range(0)
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        start = self.offset + sum(reach for reach in reaches if reach < 0)
        return range(start, start + sum(map(abs, reaches)) + self.itemsize)

    def moved(self, distance: int) -> "Region":
        return self._replace(offset=self.offset + distance)

    def elements_in(self, data: Array) -> Array:
        """Its elements within an array of bytes, as opaque values."""
        dtype = f"V{self.itemsize}"
        if 0 in self.shape:
            return np.empty(self.shape, dtype)
        return np.ndarray(self.shape, dtype, data, self.offset, self.strides)

    def bytes_in(self, data: Array) -> Array:
        """Its elements within an array of bytes, with a last axis for each element's bytes."""
        return self.elements_in(data)[..., None].view(np.uint8)

    def overlaps(self, other: "Region") -> bool:
        ours, theirs = self.span, other.span
        if not (ours and theirs) or ours.stop <= theirs.start or theirs.stop <= ours.start:
            return False
        try:
            return np.shares_memory(_addresses(self), _addresses(other), _MOST_OVERLAP_WORK)
        except np.exceptions.TooHardError:
            marks = np.zeros(max(ours.stop, theirs.stop), np.uint8)
            self.bytes_in(marks)[...] = 1
            return bool(other.bytes_in(marks).any())


def _addresses(region: Region) -> Array:
    """An array that has the region's layout and no memory. Its values must never be read."""
    interface = {
        "version": 3,
        "data": (region.offset + np.iinfo(np.int32).max, True),
        "shape": region.shape,
        "strides": region.strides,
        "typestr": f"|V{region.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


@lru_cache(maxsize=4096)
def dense_bytes(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    """The size of a view whose elements lie side by side in any order of axes, or else -1."""
    if 0 in shape:
        return 0
    size = itemsize
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1 and stride != size:
            return -1
        size *= length
    return size


class RegionIndex(Generic[Key]):
    """Finds the regions that may overlap a given one, without looking at all of the others.

    A region is filed as an interval. One that repeats with a period, as a column does, is filed as
    its interval within that period. Intervals of about one width share a row of buckets that wide.
    """

    def __init__(self) -> None:
        self._rows: dict[tuple[int, int], dict[int, list[Key]]] = {}

    def add(self, region: Region, key: Key) -> None:
        period, interval = _within_period(region)
        shift = len(interval).bit_length()
        buckets = self._rows.setdefault((period, shift), {})
        buckets.setdefault(interval.start >> shift, []).append(key)

    def near(self, region: Region) -> Iterator[Key]:
        own_period, own_interval = _within_period(region)
        for (period, shift), buckets in self._rows.items():
            interval = own_interval if period == own_period else range(period) or region.span
            wanted = range((interval.start >> shift) - 1, (interval.stop >> shift) + 1)
            for bucket in wanted if len(wanted) < len(buckets) else buckets:
                yield from buckets.get(bucket, ())


def _within_period(region: Region) -> tuple[int, range]:
    """The largest stride and the interval that repeats at it; or 0 and the whole span."""
    span = region.span
    axes = zip(region.shape, region.strides, strict=True)
    period, length = max(((abs(stride), n) for n, stride in axes if n > 1), default=(0, 1))
    width = len(span) - period * (length - 1)
    if span and width < period and (start := span.start % period) + width <= period:
        return period, range(start, start + width)
    return 0, span
