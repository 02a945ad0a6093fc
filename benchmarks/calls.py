"""One call of an op, and how its arrays get from the driver to a contender's process."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import opyard as oy

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """An op and its arguments.

    The tensors are contiguous. `view` ("transposed" or "strided") says how the first is to be
    looked at, since a library without strides has to fold that into its computation.
    """

    op: str
    tensors: tuple[Array, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    view: str | None = None

    def viewed(self, tensors: Sequence[Any]) -> Sequence[Any]:
        """The tensors, of any library, as the op is to see them."""
        if self.view is None:
            return tensors
        first = tensors[0].T if self.view == "transposed" else tensors[0][:, ::2]
        return (first, *tensors[1:])

    @property
    def shape(self) -> Shape:
        """The shape of the first tensor, as the op sees it."""
        return tuple(self.viewed(self.tensors)[0].shape)

    @property
    def source(self) -> str:
        """The dtype of the first tensor."""
        return oy.dtype_name(self.tensors[0].dtype)

    @property
    def target(self) -> str | None:
        """The dtype that the call asks for, if any."""
        dtype: str | None = self.attrs.get("dst_type", self.attrs.get("dtype"))
        return dtype


def flat_outputs(result: Any) -> list[Any]:
    """The tensors of a result, however they are nested."""
    if isinstance(result, tuple | list):
        return [output for part in result for output in flat_outputs(part)]
    return [result]


def as_bytes(array: Array) -> Array:
    """A flat byte view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def aligned_copy(array: Array) -> Array:
    """A copy that starts on a cache line, as the peers' own allocators would give them."""
    spare = np.empty(array.nbytes + 64, np.uint8)
    start = -spare.ctypes.data % 64
    copy = spare[start : start + array.nbytes]
    copy[:] = as_bytes(array)
    return copy.view(array.dtype).reshape(array.shape)


class Stored(NamedTuple):
    """Arrays laid end to end in a file, which is much quicker than a pipe."""

    path: Path
    layouts: list[tuple[Shape, str]]

    @classmethod
    def write(cls, path: Path, arrays: Sequence[Array]) -> "Stored":
        with path.open("wb") as file:
            for array in arrays:
                file.write(as_bytes(array).data)
        return cls(path, [(array.shape, oy.dtype_name(array.dtype)) for array in arrays])

    def read(self) -> tuple[Array, ...]:
        """Read-only arrays over the file."""
        remaining = np.asarray(np.memmap(self.path, np.uint8, "r"))
        arrays = []
        for shape, name in self.layouts:
            dtype = oy.as_dtype(name)
            size = math.prod(shape) * dtype.itemsize
            arrays.append(remaining[:size].view(dtype).reshape(shape))
            remaining = remaining[size:]
        return tuple(arrays)
