"""Blocks as an array library can express them: by reshaping, with ragged ones made of tiles."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opyard.ops.layout import block_edges

from ..calls import Array, Shape
from .library import Library

_NARROWEST_USEFUL_TILE = 8


class Tiling:
    """Cuts a tensor into the largest equal tiles that fit the blocks' edges along each axis.

    Where a block has several tiles, only the small arrays of maxima and scales are gathered.
    An edge past the end of the last axis pads it with zeros.
    """

    def __init__(self, lib: Library, shape: Shape, edges: Sequence[Array]) -> None:
        self.lib = lib
        self.width = shape[-1]
        self.padded = tuple(int(along[-1]) for along in edges)
        tile = [int(np.gcd.reduce(along)) for along in edges]
        self.counts = tuple(n // t for n, t in zip(self.padded, tile, strict=True))
        self.split_shape = tuple(n for pair in zip(self.counts, tile, strict=True) for n in pair)
        self.spread_shape = tuple(n for count in self.counts for n in (count, 1))
        self.tile_axes = tuple(range(1, 2 * len(shape), 2))
        self.gathers = []
        for axis, along in enumerate(edges):
            starts, lengths = along[:-1] // tile[axis], np.diff(along) // tile[axis]
            longest = int(lengths.max())
            if longest > 1:
                members = starts[:, None] + np.minimum(np.arange(longest), lengths[:, None] - 1)
                owners = np.repeat(np.arange(lengths.size), lengths)
                indices = lib.from_numpy(members.ravel()), lib.from_numpy(owners)
                self.gathers.append((axis, longest, *indices))

    def split(self, x: Any) -> Any:
        if self.padded[-1] > self.width:
            x = self.lib.pad_last_axis(x, self.padded[-1] - self.width)
        return x.reshape(self.split_shape)

    def join(self, tiles: Any) -> Any:
        x = tiles.reshape(self.padded)
        return x[..., : self.width] if self.padded[-1] > self.width else x

    def abs_max(self, tiles: Any) -> Any:
        """One value for each block."""
        xp = self.lib.module
        peaks = xp.amax(xp.abs(tiles), self.tile_axes)
        for axis, longest, members, _ in self.gathers:
            grouped = (*peaks.shape[:axis], -1, longest, *peaks.shape[axis + 1 :])
            peaks = xp.amax(self.lib.take(peaks, members, axis).reshape(grouped), axis + 1)
        return peaks

    def spread(self, scale: Any) -> Any:
        """One value for each block, made to broadcast against the tiles."""
        for axis, _, _, owners in self.gathers:
            scale = self.lib.take(scale, owners, axis)
        return scale.reshape(self.spread_shape)


def tilings(
    lib: Library, shape: Shape, block: Sequence[int], row_edges: Array | None = None
) -> Iterator[tuple[str, Tiling]]:
    """The sensible ways to cut `shape` into blocks, by name. A ragged last axis can have two."""
    edges = [block_edges(length, size) for length, size in zip(shape, block, strict=True)]
    if row_edges is not None:
        edges[0] = row_edges
    width, size = shape[-1], block[-1]
    ragged = width > size and width % size != 0
    if not ragged or math.gcd(width, size) >= _NARROWEST_USEFUL_TILE:
        yield "tiles", Tiling(lib, shape, edges)
    if ragged:
        padded = block_edges(width + -width % size, size)
        yield "padded", Tiling(lib, shape, [*edges[:-1], padded])


def along(shape: Shape, axis: int, size: int) -> list[int]:
    """The shape of a block that runs along one axis."""
    block = [1] * len(shape)
    block[axis] = size
    return block
