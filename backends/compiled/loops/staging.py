"""From a recipe and the layouts of a call to the function that runs it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ....ops.layout import Shape, block_count
from ....registry import Array, Layout, Spec
from ..codegen.jit import address_of
from ..codegen.launch import Run, launcher
from .frame import Access, write_frame
from .gather import Gather
from .loop import Loop
from .operands import Grid, GridOperand, Role, source, target, unblocked_grid
from .placement import SHORT_RUN, WORTH_COMPILING_FOR, Placed
from .recipe import Recipe
from .strides import broadcast, contiguous_copy, extent, strides_as
from .tiling import Tiling, cut

# Rows of a window that are a power of two apart would fight over the same cache sets.
_WINDOW_ROW_PADDING = 64
_LARGEST_WINDOW_BYTES = 1 << 19
_PREFETCH_BYTES = 1536


def elementwise(recipe: Recipe, inputs: Sequence[Layout], out: Spec) -> Run:
    """Run a recipe without blocks, on inputs that broadcast to the output's shape."""
    layouts = [broadcast(layout, out.shape) for layout in inputs]
    grid = unblocked_grid(out.shape, layouts)
    sources = [source(f"input{index}", layout) for index, layout in enumerate(layouts)]
    return tiled(recipe, grid, [*sources, target(out)])


def tiled(recipe: Recipe, grid: Grid, operands: Sequence[GridOperand], **constants: float) -> Run:
    """A function that takes one array for each operand, and runs the recipe over the grid."""
    if math.prod(grid.block_shape) == 0:
        return lambda *arrays: None
    views = [_place(operand, grid, recipe) for operand in operands]
    placed = [view for view in views if view is not None]
    if len(placed) < len(views):
        awkward = [index for index, view in enumerate(views) if view is None]
        return _copying_first(awkward, recipe, grid, operands, constants)
    measures = recipe.measure() is not None
    rereads = measures and any(each.part.role is Role.TARGET for each in placed)
    tiling, width = cut(grid, placed, measures, rereads)
    pairs = zip(placed, operands, strict=True)
    accesses = [_access(view, operand.layout, tiling, rereads) for view, operand in pairs]
    if awkward := [
        i for i, each in enumerate(accesses) if each.window_size > _LARGEST_WINDOW_BYTES
    ]:
        return _copying_first(awkward, recipe, grid, operands, constants)

    loop = Loop(recipe, tuple(each.part for each in placed), tuple(constants), width)
    frame = write_frame(tiling, accesses, [*constants.values()])
    tasks = grid.batches * tiling.row_tiles * tiling.column_tiles
    return launcher(loop, frame, tasks, math.prod(grid.shape))


def _place(operand: GridOperand, grid: Grid, recipe: Recipe) -> Placed | None:
    """The operand on the grid's three axes; None if its strides don't allow that."""
    part, shape = operand.part, operand.shape or _shape_by_role(operand, grid)
    strides = strides_as(operand.layout, shape)
    if strides is None:
        return None
    batch_stride, row_stride, column_stride = strides
    if part.role in (Role.SOURCE, Role.TARGET):
        one_value = column_stride == 0 and (row_stride == 0 or shape[2] >= SHORT_RUN)
        if one_value and shape[2] > 1 and not (part.packed or recipe.measure()):
            part = replace(part, role=Role.ROW_VALUE)
        elif shape[2] == 1:
            column_stride = part.dtype.itemsize
        elif column_stride == 2 * part.dtype.itemsize and shape[2] >= SHORT_RUN:
            is_large = math.prod(shape) >= WORTH_COMPILING_FOR
            part = replace(part, sparse=is_large and not (part.packed or recipe.measure()))
    elif grid.block_shape[2] == 1:
        # With one block to a row, the next block is in the next band.
        column_stride = row_stride
    return Placed(part, shape, (batch_stride, row_stride, column_stride))


def _shape_by_role(operand: GridOperand, grid: Grid) -> Shape:
    if operand.part.role in (Role.SOURCE, Role.TARGET):
        return grid.batches, grid.rows, grid.columns // (2 if operand.part.packed else 1)
    batches, bands, blocks = grid.block_shape
    return batches, bands, block_count(blocks, operand.part.shared_by)


def _access(placed: Placed, layout: Layout, tiling: Tiling[int], rereads: bool) -> Access[int]:
    batch, row, column = placed.strides
    gather = size = pitch = 0
    # While a tile is read for the second time, from cache, memory is free to bring the next one.
    next_tile = tiling.tile_columns * column if tiling.column_tiles > 1 else tiling.tile_rows * row
    ahead = next_tile if rereads else _PREFETCH_BYTES
    if placed.needs_window:
        gather = address_of(Gather(placed.itemsize))
        pitch = tiling.tile_columns * placed.itemsize // (2 if placed.part.packed else 1)
        pitch += 0 if tiling.flat or tiling.fold > 1 else _WINDOW_ROW_PADDING
        size = tiling.tile_rows * pitch
    return Access(batch, row, column, *extent(layout), gather, size, pitch, ahead)


def _copying_first(
    awkward: Collection[int],
    recipe: Recipe,
    grid: Grid,
    operands: Sequence[GridOperand],
    constants: Mapping[str, float],
) -> Run:
    """The last resort, for strides that three axes can't describe or blocks no window can hold."""
    layouts = {index: operands[index].layout for index in awkward}
    tidy = list(operands)
    for index, layout in layouts.items():
        tidy[index] = tidy[index]._replace(layout=Layout(layout.shape, layout.dtype))
    run = tiled(recipe, grid, tidy, **constants)

    def copy_and_run(*arrays: Array) -> None:
        run(*(contiguous_copy(x, layouts[i]) if i in layouts else x for i, x in enumerate(arrays)))

    return copy_and_run
