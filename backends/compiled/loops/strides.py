"""Arithmetic on strides, to see an array under another shape without moving it."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ....ops.layout import Shape
from ....registry import Array, Layout


def strides_as(layout: Layout, shape: Shape) -> Shape | None:
    """The strides of a reshaped array that is not empty; None if it would need a copy.

    An axis of one gets the stride 0.
    """
    axes = [axis for axis in zip(layout.shape, layout.strides, strict=True) if axis[0] != 1]
    strides: Shape = ()
    # This is the evenly spaced run that the innermost axes leave to be handed out.
    size, stride = 1, 0
    for wanted in reversed(shape):
        while size % wanted:
            outer_size, outer_stride = axes.pop()
            if size == 1:
                stride = outer_stride
            elif outer_stride != size * stride:
                return None
            size *= outer_size
        strides = (0 if wanted == 1 else stride, *strides)
        size, stride = size // wanted, stride * wanted
    return strides


def broadcast_strides(layout: Layout, rank: int) -> list[int]:
    """The strides that stretch an array over a shape of this rank."""
    pairs = zip(layout.shape, layout.strides, strict=True)
    return [0] * (rank - len(layout.shape)) + [0 if size == 1 else step for size, step in pairs]


def merged_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """The fewest axes that visit the same elements in the same order. There may be none.

    Each is a size, followed by its stride in each of the arrays.
    """
    merged: list[tuple[int, ...]] = []
    for axis in zip(shape, *strides, strict=True):
        size = axis[0]
        if size == 1:
            continue
        if merged and merged[-1][1:] == tuple([stride * size for stride in axis[1:]]):
            merged[-1] = (merged[-1][0] * size, *axis[1:])
        else:
            merged.append(axis)
    return merged


def contiguous_copy(array: Array, layout: Layout) -> Array:
    """The bytes of the elements that a layout picks from an array's memory, in C order."""
    opaque = array.view(f"u{array.itemsize}" if array.itemsize <= 8 else np.complex128)
    return as_strided(opaque, layout.shape, layout.strides).copy(order="C")
