"""Seeing an array under another shape without moving it."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ....ops.layout import Shape
from ....registry import Array, Layout

_NOTHING = np.empty(1, np.uint8)


def strides_as(layout: Layout, shape: Shape) -> Shape | None:
    """The strides of a reshaped array, with 0 on axes of one; None if it would need a copy."""
    strides = Layout(shape, layout.dtype).strides
    if not layout.contiguous:
        # Elements of one byte that are never read; doubling keeps them from looking contiguous.
        stand_in = as_strided(_NOTHING, layout.shape, [2 * stride for stride in layout.strides])
        try:
            strides = tuple(stride // 2 for stride in stand_in.reshape(shape, copy=False).strides)
        except ValueError:
            return None
    return tuple(0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))


def broadcast(layout: Layout, shape: Shape) -> Layout:
    own = (0 if n == 1 else stride for n, stride in zip(layout.shape, layout.strides, strict=True))
    return Layout(shape, layout.dtype, (*[0] * (len(shape) - layout.ndim), *own))


def merged_shape(shape: Shape, layouts: Sequence[Layout]) -> list[int]:
    """The fewest axes that all of the layouts can be seen as."""
    merged: list[int] = []
    previous = 0
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if merged and all(each.strides[previous] == each.strides[axis] * size for each in layouts):
            merged[-1] *= size
        else:
            merged.append(size)
        previous = axis
    return merged


def extent(layout: Layout) -> tuple[int, int]:
    """The bytes that an array covers, counted from its first element."""
    reaches = [stride * (n - 1) for n, stride in zip(layout.shape, layout.strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return (low, high + layout.dtype.itemsize) if layout.size else (0, 0)


def contiguous_copy(array: Array, layout: Layout) -> Array:
    """The bytes of the elements that a layout picks from an array's memory, in C order."""
    opaque = array.view(f"u{array.itemsize}" if array.itemsize <= 8 else np.complex128)
    return as_strided(opaque, layout.shape, layout.strides).copy(order="C")
