"""Tensors in files, which are read and written a tile at a time.

Files are never mapped, so the memory in use does not depend on the size of a tensor.
"""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import CheckpointError, reading

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

# A tile of this size stays in cache while several ops pass over it.
TILE_ELEMENTS = 1 << 20
# A tile holds at least one block of elements that share a scale, so blocks need a limit.
LARGEST_BLOCK = 1 << 22
# A buffered file repeats a partial read or write. With so small a buffer, it reads no more.
_BUFFER_BYTES = 16


def ceiling(length: int, size: int) -> int:
    """How many parts of `size` it takes to cover `length`."""
    return -(-length // size)


class Tile(NamedTuple):
    """Some rows and columns of a matrix."""

    rows: range
    columns: range

    def transposed(self) -> "Tile":
        return Tile(self.columns, self.rows)

    def divided(self, rows: int, columns: int) -> "Tile":
        """The same part of a matrix that has one entry for so many rows and columns of this one."""
        return Tile(
            range(self.rows.start // rows, ceiling(self.rows.stop, rows)),
            range(self.columns.start // columns, ceiling(self.columns.stop, columns)),
        )


def tiles(shape: Shape, block: Shape = (1, 1), *, transposed: bool = False) -> Iterator[Tile]:
    """Cover a matrix with tiles that hold whole blocks, and whole rows if those are short.

    A tile that is `transposed` in a file takes a system call for each column, so it is made larger.
    """
    rows, columns = shape
    if rows == 0 or columns == 0:
        return
    elements = TILE_ELEMENTS * (3 if transposed else 1)
    width = min(max(elements // math.prod(block), 1) * block[1], columns)
    height = max(elements // (width * block[0]), 1) * block[0]
    for row in range(0, rows, height):
        for column in range(0, columns, width):
            yield Tile(
                range(row, min(row + height, rows)), range(column, min(column + width, columns))
            )


@dataclass(frozen=True, slots=True)
class StoredTensor:
    """A row-major tensor that starts `offset` bytes into a file."""

    name: str
    dtype: DType
    shape: Shape
    path: Path
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def viewed(self, shape: Shape, dtype: DType | None = None) -> "StoredTensor":
        """The same bytes with another shape, and perhaps another dtype."""
        return replace(self, shape=shape, dtype=self.dtype if dtype is None else dtype)

    def matrix(self, index: int, count: int) -> "StoredTensor":
        """One of the `count` matrices that lie one after the other in this tensor."""
        shape = self.size // (count * self.shape[-1]), self.shape[-1]
        return replace(self, shape=shape, offset=self.offset + index * (self.nbytes // count))

    def read(self, tile: Tile | None = None) -> Array:
        """A tile of a matrix, or else the whole of a small tensor as one row."""
        if tile is None:
            return self.viewed((1, self.size)).read(Tile(range(1), range(self.size))).ravel()
        values = np.empty((len(tile.rows), len(tile.columns)), self.dtype)
        with reading(self.path), io.BufferedReader(io.FileIO(self.path), _BUFFER_BYTES) as file:
            for position, run in self._runs(tile, values):
                file.seek(position)
                if file.readinto(run.data) != run.size:
                    raise CheckpointError(f"{self.path} ends in the middle of {self.name}")
        return values

    def write(self, tile: Tile, values: Array) -> None:
        """Store the bytes of `values` as a tile of a matrix."""
        with self.path.open("r+b", _BUFFER_BYTES) as file:
            for position, run in self._runs(tile, np.ascontiguousarray(values)):
                file.seek(position)
                file.write(run.data)

    def _runs(self, tile: Tile, values: Array) -> Iterator[tuple[int, Array]]:
        """The parts of a tile that are adjacent in the file: where each starts, and its bytes."""
        pitch = self.shape[1] * self.dtype.itemsize
        start = self.offset + tile.rows.start * pitch + tile.columns.start * self.dtype.itemsize
        data = values.view(np.uint8)
        runs = data.reshape(1, -1) if len(tile.columns) == self.shape[1] else data
        return ((start + index * pitch, run) for index, run in enumerate(runs))
