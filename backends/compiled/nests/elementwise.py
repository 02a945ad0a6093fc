"""Runs an elementwise recipe in whichever loop suits the layouts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....registry import Layout, Spec
from .. import loops
from ..codegen.control import WIDE
from ..codegen.launch import Run
from ..codegen.values import I1, constant
from ..loops import Elements, Recipe
from .lines import Lines, Place
from .nest import Axis, axes_of
from .numbers import as_bits
from .planning import along_rows
from .spans import NARROW

# From this cost on, a recipe is long enough to be compiled for one width of vector only.
LONG_RECIPE = 16
# Tiles take longer to plan and to compile. They pay from the first of these many elements on if
# rows are strided or tiny, and from the second if they are short. They also pay for so many bytes
# that the job no longer fits in the caches.
_AWKWARD_JOB = 1 << 14
_SHORT_ROW_JOB = 1 << 17
_LARGE_JOB_BYTES = 1 << 24
_TILED_AXES = 3


@dataclass(frozen=True)
class EachElement:
    """The last array gets the recipe's result for the elements of the others."""

    recipe: Recipe
    lanes: int = WIDE

    def emit(self, lines: Lines) -> None:
        def visit(place: Place) -> None:
            sources = [place.load(array) for array in range(len(lines.dtypes) - 1)]
            place.store(-1, self.recipe.result(Elements(sources, {}, constant(1, I1), {}, {})))

        lines.each(visit, self.lanes)


def elementwise(recipe: Recipe, inputs: Sequence[Layout], out: Spec, cost: int = 1) -> Run:
    """Run a recipe on inputs that broadcast to the shape of a contiguous output.

    `cost` is the work of an element, beside that of copying it.
    """
    layouts = [*inputs, Layout(out.shape, out.dtype)]
    axes = axes_of(layouts, out.shape)
    if cost < LONG_RECIPE and _suits_tiles(out.size, axes, inputs):
        return loops.elementwise(recipe, inputs, out)
    lanes = WIDE if cost < LONG_RECIPE else 0
    return along_rows(EachElement(recipe, lanes), layouts, axes, cost=cost)


def copy_into(x: Layout, target: Layout) -> Run:
    """Copy elements to a target of any strides, to whose shape they broadcast."""
    x, target = as_bits(x), as_bits(target)
    axes = sorted(axes_of([x, target], target.shape), key=lambda axis: -abs(axis[2]))
    if _suits_tiles(target.size, axes, [x]):
        shape, source_strides, target_strides = zip(*axes, strict=True)
        if Layout(shape, x.dtype, target_strides).contiguous:
            source = Layout(shape, x.dtype, source_strides)
            return loops.elementwise(Recipe(), [source], Spec(shape, x.dtype))
    return along_rows(EachElement(Recipe()), [x, target], axes)


@dataclass(frozen=True)
class AddInto:
    def emit(self, lines: Lines) -> None:
        lines.each(lambda place: place.write(1, place.read(1) + place.read(0)))


def add_into(x: Layout, target: Layout) -> Run:
    """Add floats to a target of their dtype, to whose shape they broadcast."""
    return along_rows(AddInto(), [x, target], axes_of([x, target], target.shape))


def _suits_tiles(size: int, axes: Sequence[Axis], inputs: Sequence[Layout]) -> bool:
    if size < _AWKWARD_JOB or len(axes) > _TILED_AXES:
        return False
    length, *strides, _ = axes[-1]
    pairs = zip(strides, inputs, strict=True)
    is_strided = any(stride not in (0, x.dtype.itemsize) for stride, x in pairs)
    is_short = length < (WIDE if size >= _SHORT_ROW_JOB else NARROW)
    is_large = size * max([x.dtype.itemsize for x in inputs]) >= _LARGE_JOB_BYTES
    return is_strided or is_short or is_large
