"""`as_strided`: one way to make a view of a host array, a DeviceArray or a placeholder."""

import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.dtypes import as_dtype
from ..core.spec import Array, Layout, Shape, layout_of
from ..core.strides import extent
from ..device.arrays import DeviceArray
from ..op.placeholder import Placeholder, placeholder_for
from .interop import require_plain_numbers


def as_strided(
    array: Any, shape: Iterable[int], strides: Iterable[int], offset: int = 0, dtype: Any = None
) -> Any:
    """A view of an array's memory, which may read it as another dtype.

    `strides` and `offset` are in bytes and are multiples of the dtype's size, and `offset` counts
    from the array's first element. The view must stay between the array's lowest and highest byte.
    """
    if not isinstance(array, np.ndarray | DeviceArray | Placeholder):
        raise TypeError(f"as_strided takes an ndarray or a DeviceArray, not {type(array).__name__}")
    if isinstance(array, np.ndarray):
        require_plain_numbers(array, "as_strided: the array")
    dtype = array.dtype if dtype is None else as_dtype(dtype)
    layout, low, high = _checked_layout(tuple(shape), tuple(strides), dtype)
    offset = operator.index(offset) if low < high else 0
    start = array.offset if isinstance(array, DeviceArray) and low < high else 0
    if (start + offset) % dtype.itemsize:
        raise ValueError(f"as_strided: offset {offset} is not aligned to {layout}")
    is_dense = array.flags.c_contiguous if isinstance(array, np.ndarray) else array.contiguous
    first, end = (0, array.nbytes) if is_dense else extent(layout_of(array))
    if offset + low < first or offset + high > end:
        raise ValueError(
            f"as_strided: the view covers bytes {offset + low} to {offset + high}, but the array "
            f"covers {first} to {end}"
        )
    if isinstance(array, DeviceArray):
        return DeviceArray(array.allocation, layout, start + offset)
    if isinstance(array, Placeholder):
        return placeholder_for(layout)
    memory = array if is_dense else _covered_bytes(array, end - first)
    return np.ndarray(layout.shape, dtype, memory, offset - first, layout.strides)


@lru_cache(maxsize=1024)
def _checked_layout(shape: Shape, strides: Shape, dtype: Any) -> tuple[Layout, int, int]:
    """The layout with its extent. A model asks for the same few over and over."""
    if len(shape) != len(strides):
        raise ValueError(f"as_strided: shape {shape} and strides {strides} differ in length")
    layout = Layout(shape, dtype, map(operator.index, strides))
    if any(stride % dtype.itemsize for stride in strides):
        raise ValueError(f"as_strided: strides {strides} are not aligned to {layout}")
    return layout, *extent(layout)


def _covered_bytes(array: Array, count: int) -> Array:
    lowest = tuple(slice(-1, None) if stride < 0 else slice(1) for stride in array.strides)
    return np.lib.stride_tricks.as_strided(array[lowest].reshape(1).view(np.uint8), (count,), (1,))
