"""Reductions over several axes, in passes that each shorten one. Threads never change the cuts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....ops.layout import blocked_shape
from ....registry import Array, DType, Layout
from ..codegen.launch import Run, float_words
from .lines import LineRecipe
from .planning import along_axis

# Longer lines are cut, so that threads can share them, and so that sums stay accurate.
_PIECE = 1 << 14


class ReductionAxis(NamedTuple):
    size: int
    stride: int
    reduced: bool


def reduction_axes(x: Layout, axes: Sequence[int]) -> list[ReductionAxis]:
    """The axes of x that have more than one element."""
    return [
        ReductionAxis(x.shape[k], x.strides[k], k in axes) for k in range(x.ndim) if x.shape[k] > 1
    ]


def in_fewest_axes(axes: list[ReductionAxis]) -> list[ReductionAxis]:
    """The same reduction, with at least one reduced axis."""
    return _merged(_in_memory_order(axes))


def _in_memory_order(axes: list[ReductionAxis]) -> list[ReductionAxis]:
    """Sort by stride, except that the axes that are kept must keep their order."""
    kept = iter([axis for axis in axes if not axis.reduced])
    by_stride = sorted(axes, key=lambda axis: -abs(axis.stride))
    return [axis if axis.reduced else next(kept) for axis in by_stride]


def _merged(axes: list[ReductionAxis]) -> list[ReductionAxis]:
    merged: list[ReductionAxis] = []
    for axis in axes:
        if merged and merged[-1][1:] == (axis.size * axis.stride, axis.reduced):
            axis = axis._replace(size=merged.pop().size * axis.size)
        merged.append(axis)
    return merged if any(axis.reduced for axis in merged) else [*merged, ReductionAxis(1, 0, True)]


def first_line(x: Layout, axes: Sequence[int]) -> tuple[Layout, int, tuple[int, ...]]:
    """x in the fewest axes, the longest of them that is reduced, and the other reduced ones."""
    shape, strides, is_reduced = zip(*in_fewest_axes(reduction_axes(x, axes)), strict=True)
    reduced = [k for k in range(len(shape)) if is_reduced[k]]
    longest = max(reduced, key=shape.__getitem__)
    return Layout(shape, x.dtype, strides), longest, tuple([k for k in reduced if k != longest])


def reduce_by_lines(
    recipe: LineRecipe,
    x: Layout,
    axes: Sequence[int],
    partial_dtype: DType,
    dtype: DType,
    divisor: int = 1,
) -> Run:
    """A function of x, which is not empty, and of a contiguous result.

    The recipe must also suit its own partial results. Its parameter is 1.0 for those, and the
    divisor for the last pass.
    """
    x, axis, others = first_line(x, axes)
    shape = blocked_shape(x.shape, axis, _PIECE)
    if shape[axis] > 1:
        others += (axis,)
    if not others:
        return along_axis(recipe, [x, Layout(shape, dtype)], axis, float_words(divisor))
    partial = Layout(shape, partial_dtype)
    first = along_axis(recipe, [x, partial], axis, float_words(1), piece=_PIECE)
    rest = reduce_by_lines(recipe, partial, others, partial_dtype, dtype, divisor)

    def run(x: Array, out: Array) -> None:
        partials = np.empty(shape, partial_dtype)
        first(x, partials)
        rest(partials, out)

    return run
