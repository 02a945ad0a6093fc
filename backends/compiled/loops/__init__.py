"""The tiled loop, which runs the quantizers, the sums and large elementwise ops.

A kernel sees its tensors as a grid of [batches, rows, columns], cut into blocks. Threads take
tiles that fit in cache, and each tile goes through up to three steps:

1. measure each block (its largest magnitude, or its sum);
2. turn the measures and any per-block operands into factors, and store any per-block results;
3. turn each element, with its block's factors, into a result.

A `Recipe` holds the arithmetic of these steps, and this package holds everything else.
"""

from .measures import Peak, Sum
from .operands import (
    ONE_BLOCK,
    Grid,
    GridOperand,
    block_result,
    group_ends,
    per_block,
    source,
    target,
    unblocked_grid,
)
from .recipe import Blocks, Elements, Recipe
from .staging import elementwise, tiled

__all__ = [
    "ONE_BLOCK",
    "Blocks",
    "Elements",
    "Grid",
    "GridOperand",
    "Peak",
    "Recipe",
    "Sum",
    "block_result",
    "elementwise",
    "group_ends",
    "per_block",
    "source",
    "target",
    "tiled",
    "unblocked_grid",
]
