"""The grids for scales that are given per tensor, per channel, or per block along one axis."""

from collections.abc import Mapping

from ....ops.layout import Shape, split_shape
from ....registry import Layout, Spec
from ..codegen.launch import Run
from ..loops import Grid, GridOperand, Recipe, per_block, source, target, tiled, unblocked_grid
from ..loops.strides import merged_axes, strides_as

_LONG_CHANNEL = 256


def along_axis(x: Layout, shape: Shape, axis: int, block_size: int) -> Grid:
    """Blocks along one axis of `shape`, which is that of x's elements."""
    outer, length, inner = split_shape(shape, axis)
    if inner != 1:
        return Grid(outer, length, inner, block_size, 1)
    rows = outer
    if not x.contiguous:
        rows = [(1,), *merged_axes(shape[:axis], [x.strides[:axis]])][-1][0]
    return Grid(outer // (rows or 1), rows, length, 1, block_size)


def per_block_if_given(
    shape: Shape | None = None, /, **layouts: Layout | None
) -> list[GridOperand]:
    return [per_block(name, layout, shape) for name, layout in layouts.items() if layout]


def with_given_scales(
    recipe: Recipe,
    x: Layout,
    scales: Mapping[str, Layout | None],
    out: Spec,
    axis: int | None,
    block_size: int = 0,
    **constants: float,
) -> Run:
    """A function of `x`, the scales that are present, and the output."""
    scale_shape = None
    if axis is None:
        grid = unblocked_grid(x.shape, [x])
    elif block_size:
        grid = along_axis(x, x.shape, axis, block_size)
    else:
        grid, scale_shape = _by_channel(x, axis)
    given = per_block_if_given(scale_shape, **scales)
    return tiled(recipe, grid, [source("x", x), *given, target(out)], **constants)


def _by_channel(x: Layout, axis: int) -> tuple[Grid, Shape]:
    outer, channels, inner = split_shape(x.shape, axis)
    # With short channels side by side in a row, all rows share one set of factors.
    is_short = inner < _LONG_CHANNEL and outer > 1
    if is_short and (x.contiguous or strides_as(x, (outer, channels * inner))):
        return Grid(1, outer, channels * inner, outer, max(inner, 1)), (1, 1, channels)
    return Grid(outer, channels, inner, 1, max(inner, 1)), (1, channels, 1)
