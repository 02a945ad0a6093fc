"""Plain `torch.Tensor`s on opyard arrays.

A storage has no memory of PyTorch's. Its Python object, which lives as long as any view, has the
attribute `array`: a C-contiguous ndarray or DeviceArray, of any shape and dtype, with its bytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import opyard as oy

from ..private import reinterpret, shell, storage_at_address, swap_addresses
from .dtypes import numpy_dtype
from .errors import allocating
from .layouts import dense_strides, extent
from .places import DEVICE_TYPE, Place

# Saving and weight tying tell storages apart by address, so each gets a range that is never reused.
# The ranges count down from far above every address that a process can map.
_next_address = 1 << 62


def new_tensor(
    place: Place,
    array: Any,
    nbytes: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: torch.dtype,
) -> torch.Tensor:
    """A tensor with a new storage of `nbytes`, whose bytes are those of `array`."""
    tensor = shell(dtype, torch.strided, place.torch_device)
    set_array(tensor.untyped_storage(), place, array, nbytes)
    return reinterpret(tensor, shape, strides, 0)


def set_array(storage: torch.UntypedStorage, place: Place, array: Any, nbytes: int) -> None:
    """Give an empty storage its memory."""
    global _next_address
    _next_address = address = _next_address - (nbytes & ~63) - 64
    swap_addresses(storage, storage_at_address(address, place.torch_device, nbytes))
    storage.array = array
    storage.constants = place.constants()


def replace_array(storage: torch.UntypedStorage, place: Place, array: Any, nbytes: int) -> None:
    """Give a storage, and so all of its views, memory of another size."""
    swap_addresses(storage, storage_at_address(0, place.torch_device, 0))
    set_array(storage, place, array, nbytes)


@allocating()
def allocate(
    place: Place, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    """A tensor whose values are undefined."""
    shape, strides = tuple(shape), tuple(strides)
    size = extent(shape, strides)
    held = shape if strides == dense_strides(shape) else (size,)
    array = oy.empty(held, numpy_dtype(dtype), place.name)
    return new_tensor(place, array, size * dtype.itemsize, shape, strides, dtype)


def on_device(value: Any) -> bool:
    """Whether a value is a tensor on an opyard device."""
    return isinstance(value, torch.Tensor) and value.device.type == DEVICE_TYPE


@dataclass(frozen=True)
class Window:
    """Where a tensor's elements are in its storage. The strides and both ends count bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    end: int
    dtype: np.dtype[Any]
    # Whether the elements are the storage's first bytes, in C order.
    leading: bool

    def onto(self, array: Any) -> Any:
        """The elements as an opyard array, given the array of the storage."""
        if self.leading and array.shape == self.shape and array.dtype is self.dtype:
            return array
        if type(array) is np.ndarray and array.nbytes >= self.end:  # This is the quicker way.
            return np.ndarray(self.shape, self.dtype, array, self.offset, self.strides)
        return oy.as_strided(array, self.shape, self.strides, self.offset, self.dtype)


def window_of(tensor: torch.Tensor) -> Window:
    shape, itemsize, contiguous = tuple(tensor.shape), tensor.itemsize, tensor.is_contiguous()
    strides = dense_strides(shape) if contiguous else tensor.stride()
    offset = tensor.storage_offset() * itemsize if tensor.numel() else 0
    in_bytes = tuple(stride * itemsize for stride in strides)
    end = offset + extent(shape, strides) * itemsize
    return Window(
        shape, in_bytes, offset, end, numpy_dtype(tensor.dtype), contiguous and not offset
    )


def array_of(tensor: torch.Tensor) -> Any:
    """A tensor's elements as an opyard array, without a copy."""
    return window_of(tensor).onto(tensor.untyped_storage().array)
