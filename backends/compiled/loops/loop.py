"""The compiled function, which takes each tile of some tasks through a recipe's steps."""

from contextlib import ExitStack
from typing import NamedTuple

from ..codegen.control import for_range, if_then
from ..codegen.memory import fence, large_scratch
from ..codegen.values import Value
from .applying import apply_recipe
from .factoring import find_factors
from .frame import read_frame
from .measuring import measure_tile
from .operands import Part, Role
from .recipe import Recipe
from .rows import Window, rows_in_place
from .tiles import Tile, for_tiles_of
from .tiling import Width


class Loop(NamedTuple):
    """Everything that is fixed at compile time. Shapes and strides are not."""

    recipe: Recipe
    parts: tuple[Part, ...]
    constants: tuple[str, ...]
    width: Width

    def emit(self, job: Value, first_task: Value, end_task: Value) -> None:
        frame = read_frame(job, self.parts, self.constants)
        tiling, measure = frame.tiling, self.recipe.measure()
        width = self.width.columns or tiling.block_columns

        def visit(tile: Tile) -> None:
            sources = [window.open(tile) for window in windows]
            walked = tile.flattened(tiling.flat.differs(0))
            measured = measure_tile(measure, sources[0], walked, tiling, width) if measure else None
            factors = find_factors(self.recipe, frame, tile, measured)
            for target in frame.with_role(Role.TARGET):
                results = rows_in_place(target, tile)
                apply_recipe(self.recipe, frame, walked, self.width, sources, results, factors)

        with ExitStack() as spaces:
            windows = []
            for source in frame.with_role(Role.SOURCE, Role.ROW_VALUE):
                space = large_scratch(source.memory.kind, source.access.window_size)
                windows.append(Window(source, spaces.enter_context(space)))
            with for_range(first_task, end_task) as task:
                for_tiles_of(task, frame, width, visit)
        with if_then(tiling.streams.differs(0)):
            fence()
