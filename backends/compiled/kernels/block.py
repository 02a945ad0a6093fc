"""Dynamic quantization in rectangular blocks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .... import ops
from ....ops.block import Quantized
from ....ops.formats import BLOCK_CODES, BLOCK_INPUTS, INT8, largest
from ....registry import Array, DType, Layout, Spec
from ..codegen.control import Attempt
from ..codegen.launch import Run
from ..codegen.values import F32, Value, is_finite, minimum, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.division import divide, suits_quantizing
from ..formats.encode import Encoding, encode, zero_nans
from ..formats.integers import attempt_small_integers
from ..loops import (
    Blocks,
    Elements,
    Grid,
    Peak,
    Recipe,
    block_result,
    group_ends,
    per_block,
    source,
    target,
    tiled,
)
from .dequantize import Dequantize


@dataclass(frozen=True)
class QuantizeBlocks(Recipe):
    encoding: Encoding

    def measure(self) -> Peak:
        return Peak()

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        scale = decode(blocks.measured()) / largest(self.encoding.dtype)
        cap = 1 / blocks.constants["min_scale"].to(F32)
        scale = where(is_finite(scale), minimum(scale, cap), scale)
        blocks.write("scale", scale.bits)
        blocks.allow_shortcut(is_finite(scale) & (scale > 0))
        if self.encoding.dtype != INT8:
            return {"scale": scale}
        blocks.allow_shortcut(suits_quantizing(scale))
        return {"scale": scale, "reciprocal": 1 / scale}

    def result(self, elements: Elements) -> Value:
        x, scale = decode(elements.sources[0]), elements.factors["scale"]
        dtype = self.encoding.dtype
        if dtype != INT8:
            # The divider works beside the encoder, which takes longer.
            steps = elements.unless_ordinary(x / scale, zero_nans)
            return encode(steps, self.encoding, has_nans=False)

        def quick() -> Attempt:
            steps = divide(x, scale, elements.factors["reciprocal"])
            return attempt_small_integers(steps, dtype)

        return elements.shortcut(quick, lambda: encode(x / scale, self.encoding))


def _grid(x: Layout, group_list: Layout | None, block_rows: int, block_columns: int) -> Grid:
    *batches, rows, columns = x.shape
    groups = None if group_list is None else group_list.size
    return Grid(math.prod(batches), rows, columns, block_rows, block_columns, groups)


def _taking_group_list(run: Run, position: int, group_list_type: int) -> Run:
    """Hand the loop its own copy of the list, as int64 end rows."""

    def with_group_ends(*arrays: Array) -> None:
        ends = arrays[position].astype(np.int64)
        run(*arrays[:position], ends.cumsum() if group_list_type else ends, *arrays[position + 1 :])

    return with_group_ends


@kernel(ops.grouped_dynamic_block_quant, BLOCK_INPUTS)
def grouped_dynamic_block_quant(
    x: Layout,
    group_list: Layout | None,
    *,
    dst_type: DType,
    row_block_size: int,
    col_block_size: int,
    min_scale: float,
    round_mode: str,
    group_list_type: int,
    out: Quantized,
) -> Run:
    grid = _grid(x, group_list, row_block_size, col_block_size)
    groups = [] if group_list is None else [group_ends(group_list.size)]
    operands = [source("x", x), *groups, target(out.y), block_result("scale", out.scale)]
    recipe = QuantizeBlocks(Encoding(dst_type, round_mode))
    run = tiled(recipe, grid, operands, min_scale=min_scale)
    return _taking_group_list(run, 1, group_list_type) if groups else run


@kernel(ops.dynamic_block_quant, BLOCK_INPUTS)
def dynamic_block_quant(x: Layout, *, out: Quantized, **attrs: Any) -> Run:
    return grouped_dynamic_block_quant(x, None, group_list_type=0, out=out, **attrs)


@kernel(ops.block_dequant, BLOCK_CODES)
def block_dequant(
    y: Layout,
    scale: Layout,
    group_list: Layout | None,
    *,
    row_block_size: int,
    col_block_size: int,
    group_list_type: int,
    dtype: DType,
    out: Spec,
) -> Run:
    grid = _grid(y, group_list, row_block_size, col_block_size)
    groups = [] if group_list is None else [group_ends(group_list.size)]
    operands = [source("x", y), per_block("scale", scale), *groups, target(out)]
    run = tiled(Dequantize(), grid, operands)
    return _taking_group_list(run, 2, group_list_type) if groups else run
