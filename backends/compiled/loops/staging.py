"""Turns a recipe and the layouts of a call into the function that runs it."""

from collections.abc import Mapping, Sequence

from ....registry import Array, Layout, Spec
from ....registry.core.spec import layout_of
from ....registry.core.strides import extent
from ..codegen.jit import address_of
from ..codegen.launch import Run, float_words, launcher
from ..codegen.memory import CHECKS_BOUNDS
from .gather import Gather
from .loop import Loop
from .operands import Grid, GridOperand, Part, Role, source, target, unblocked_grid
from .placement import Placed, place
from .recipe import Recipe
from .strides import broadcast_strides, contiguous_copy
from .tiling import Tiling, cut

# Rows of a window that are a power of two apart would fight over the same cache sets.
_WINDOW_ROW_PADDING = 64
_LARGEST_WINDOW_BYTES = 1 << 19


def elementwise(recipe: Recipe, inputs: Sequence[Layout], out: Spec) -> Run:
    """Run a recipe without blocks, on inputs that broadcast to the output's shape."""
    shape = out.shape
    layouts = [
        x if x.shape == shape else Layout(shape, x.dtype, broadcast_strides(x, len(shape)))
        for x in inputs
    ]
    sources = [source(f"input{index}", layout) for index, layout in enumerate(layouts)]
    return tiled(recipe, unblocked_grid(shape, layouts), [*sources, target(out)])


def tiled(recipe: Recipe, grid: Grid, operands: Sequence[GridOperand], **constants: float) -> Run:
    """A function that takes one array for each operand, and runs the recipe over the grid.

    This runs for every new shape, so it and its helpers are written to make few calls.
    """
    block_shape = grid.block_shape
    if 0 in block_shape:
        return lambda *arrays: None
    measures, rereads = recipe.measure() is not None, False
    placed: list[Placed] = []
    for index, operand in enumerate(operands):
        placement = place(operand, grid, block_shape, measures)
        if placement is None:
            return _copying_first(index, recipe, grid, operands, constants)
        placed.append(placement)
        rereads |= measures and operand.part.role is Role.TARGET
    tiling, width = cut(grid, block_shape[1], placed, measures, rereads)

    frame = [*tiling]
    for index, (part, batch, row, column, _, _, needs_window) in enumerate(placed):
        gather, window_size, pitch = _window(part, tiling) if needs_window else (0, 0, 0)
        if window_size > _LARGEST_WINDOW_BYTES:
            return _copying_first(index, recipe, grid, operands, constants)
        low, high = extent(layout_of(operands[index].layout)) if CHECKS_BOUNDS else (0, 0)
        ahead = tiling.prefetch_bytes
        if rereads:
            # While a tile is read again, from cache, memory is free to bring the next one.
            ahead = (
                tiling.tile_columns * column if tiling.column_tiles > 1 else tiling.tile_rows * row
            )
        frame += batch, row, column, low, high, gather, window_size, pitch, ahead
    if constants:
        frame += float_words(*constants.values())

    loop = Loop(recipe, tuple([each.part for each in placed]), tuple(constants), width)
    tasks = grid.batches * tiling.row_tiles * tiling.column_tiles
    return launcher(loop, frame, tasks, grid.batches * grid.rows * grid.columns)


def _window(part: Part, tiling: Tiling[int]) -> tuple[int, int, int]:
    """The address of the function that fills a source's window, its size and its pitch."""
    itemsize = part.dtype.itemsize
    pitch = tiling.tile_columns * itemsize // (2 if part.packed else 1)
    pitch += 0 if tiling.flat or tiling.fold > 1 else _WINDOW_ROW_PADDING
    return address_of(Gather(itemsize)), tiling.tile_rows * pitch, pitch


def _copying_first(
    index: int,
    recipe: Recipe,
    grid: Grid,
    operands: Sequence[GridOperand],
    constants: Mapping[str, float],
) -> Run:
    """Copy one operand to contiguous memory, and run on that.

    This is for strides that three axes can't describe, and for blocks that no window can hold.
    """
    layout, others = layout_of(operands[index].layout), list(operands)
    others[index] = operands[index]._replace(layout=Spec(layout.shape, layout.dtype))
    run = tiled(recipe, grid, others, **constants)

    def copy_and_run(*arrays: Array) -> None:
        run(*arrays[:index], contiguous_copy(arrays[index], layout), *arrays[index + 1 :])

    return copy_and_run
