"""From the layouts of a call to the lines that its tasks handle."""

import math
from collections.abc import Sequence

from ....registry import Layout
from ..codegen.control import WIDE
from ..codegen.launch import Run
from ..loops.strides import broadcast_strides, merged_axes
from .lines import LineLoop, LineRecipe
from .nest import Axis, do_nothing, run_nest
from .spans import NARROW, spacing_of

# Rows are cut into pieces of this many elements, so that threads can share one.
_ROW_PIECE = 1 << 13
# A vector is better laid across lines that are shorter than this, even if that takes strided loads.
_SHORT_LINE = 4


def along_rows(
    recipe: LineRecipe,
    layouts: Sequence[Layout],
    axes: Sequence[Axis],
    parameters: Sequence[int] = (),
    *,
    cost: int = 1,
    in_order: bool = False,
) -> Run:
    """Run a recipe that treats each element by itself, on lines along the last of the axes.

    `cost` is the work of an element, beside that of copying it.
    """
    *outer, row = axes or [(1, *[layout.dtype.itemsize for layout in layouts])]
    nest = [(*axis, 0, 0) for axis in outer]
    if row[0] > _ROW_PIECE or not row[0] or not nest:
        nest.append((*_pieces(row, _ROW_PIECE), _ROW_PIECE, 0))
    loop = _line_loop(recipe, layouts, row[1:], 0)
    frame = (row[0], _ROW_PIECE, 0, *row[1:], *row[1:], *parameters)
    work = cost * math.prod([axis[0] for axis in axes])
    return run_nest(loop, layouts, nest, frame, work, in_order=in_order)


def along_axis(
    recipe: LineRecipe,
    layouts: Sequence[Layout],
    axis: int,
    parameters: Sequence[int] = (),
    *,
    cost: int = 1,
    piece: int | None = None,
    is_serial: bool = False,
) -> Run:
    """Run a recipe on each line of the first array. The other arrays broadcast to its shape.

    With a `piece`, lines are cut to that length, and the last array has an entry for each piece.
    A recipe that `is_serial` gets the elements of a line one after another.
    """
    x = layouts[0]
    if 0 in x.shape:
        return do_nothing
    shape = list(x.shape or (1,))
    strides = [broadcast_strides(layout, len(shape)) for layout in layouts]
    line = (shape.pop(axis), *[each.pop(axis) for each in strides])
    others = merged_axes(shape, strides)
    nest = [(*other, 0, 0) for other in others]
    lanes, side = int(is_serial), line
    if others and _lie_side_by_side(line, others[-1], x.dtype.itemsize, is_serial):
        side = others[-1]
        lanes = WIDE if side[0] > 2 * NARROW else NARROW
        nest[-1] = (*_pieces(side, lanes), 0, lanes)
    if piece is not None:
        nest.insert(0, (*_pieces(line, piece)[:-1], line[-1], piece, 0))
        line = (*line[:-1], 0)
    nest = nest or [(1, *line[1:], 0, 0)]
    frame = (line[0], piece or line[0], side[0], *line[1:], *side[1:], *parameters)
    return run_nest(
        _line_loop(recipe, layouts, side[1:], lanes), layouts, nest, frame, cost * x.size
    )


def _lie_side_by_side(line: Axis, beside: Axis, itemsize: int, is_serial: bool) -> bool:
    """Whether a vector should take one element from each of several neighbouring lines."""
    if beside[0] <= min(line[0], _SHORT_LINE) // 2:
        return False
    is_nearer = abs(line[1]) != itemsize and abs(beside[1]) < abs(line[1])
    return is_nearer or (line[0] < _SHORT_LINE and not is_serial)


def _pieces(axis: Axis, piece: int) -> Axis:
    """The axis in steps of `piece` elements."""
    return (-(-axis[0] // piece), *[stride * piece for stride in axis[1:]])


def _line_loop(
    recipe: LineRecipe, layouts: Sequence[Layout], strides: Sequence[int], lanes: int
) -> LineLoop:
    dtypes = tuple([layout.dtype for layout in layouts])
    spacings = tuple(map(spacing_of, strides, [dtype.itemsize for dtype in dtypes]))
    return LineLoop(recipe, dtypes, spacings, lanes)
