"""The arithmetic of views: which bytes a Layout covers, and how it reshapes and transposes."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .spec import Array, Layout, Shape


def extent(layout: Layout) -> tuple[int, int]:
    """The first byte that the elements cover and the one after the last, from the first element."""
    if 0 in layout.shape:
        return 0, 0
    low, high = 0, layout.dtype.itemsize
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        if stride < 0:
            low += stride * (size - 1)
        else:
            high += stride * (size - 1)
    return low, high


def resolved_shape(shape: Shape, wanted: tuple[Any, ...]) -> Shape:
    """The shape that NumPy's `reshape(*wanted)` gives, or its error."""
    resolved: Shape = (
        np.ndarray(shape, np.uint8, b"\0", 0, (0,) * len(shape)).reshape(*wanted).shape
    )
    return resolved


def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The same elements in C order under another shape; None if no strides can describe that."""
    if layout.contiguous:
        return Layout(shape, layout.dtype)
    runs = _evenly_spaced_runs(layout)
    strides: list[int] = []
    left, stride = runs.pop()
    for size in reversed(shape):
        if left == 1 and runs:
            left, stride = runs.pop()
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return Layout(shape, layout.dtype, reversed(strides))


def _evenly_spaced_runs(layout: Layout) -> list[tuple[int, int]]:
    """The sizes and strides of the fewest axes that describe the layout."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        if runs and runs[-1][1] == size * stride:
            runs[-1] = runs[-1][0] * size, stride
        elif size != 1:
            runs.append((size, stride))
    return runs


def transposed(layout: Layout, axes: tuple[Any, ...]) -> Layout:
    """The layout that NumPy's `transpose(*axes)` gives."""
    if len(axes) == 1 and not isinstance(axes[0], int | np.integer):
        axes = () if axes[0] is None else tuple(axes[0])
    order = normalize_axis_tuple(axes or range(layout.ndim)[::-1], layout.ndim)
    if len(order) != layout.ndim:
        raise ValueError(f"the axes {axes} don't match shape {layout.shape}")
    shape = [layout.shape[axis] for axis in order]
    return Layout(shape, layout.dtype, [layout.strides[axis] for axis in order])


def overlaps_itself(layout: Layout) -> bool:
    """Whether two of the elements share a byte."""
    if layout.contiguous:
        return False
    covered = layout.dtype.itemsize
    for stride, size in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if size > 1 and stride < covered:
            # Axes can interleave without meeting, which only the elements themselves can show.
            low, high = extent(layout)
            return layout.nbytes > high - low or _any_closer_than_an_element(layout)
        covered += stride * (size - 1)
    return False


def _any_closer_than_an_element(layout: Layout) -> bool:
    return bool((np.diff(_sorted_offsets(layout, 0)) < layout.dtype.itemsize).any())


def views_overlap(first: Layout, first_offset: int, second: Layout, second_offset: int) -> bool:
    """Whether two views of one buffer share a byte."""
    first_low, first_high = (first_offset + end for end in extent(first))
    second_low, second_high = (second_offset + end for end in extent(second))
    if max(first_low, second_low) >= min(first_high, second_high):
        return False
    ours, theirs = _sorted_offsets(first, first_offset), _sorted_offsets(second, second_offset)
    starting_before_end = np.searchsorted(theirs, ours + first.dtype.itemsize)
    ending_before_start = np.searchsorted(theirs + second.dtype.itemsize, ours, side="right")
    return bool((starting_before_end > ending_before_start).any())


def _sorted_offsets(layout: Layout, start: int) -> Array:
    offsets = np.array(start)
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(size) * stride)
    return np.sort(offsets, axis=None)
