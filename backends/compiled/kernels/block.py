"""Dynamic quantization in rectangular blocks."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .... import ops
from ....ops.block import Quantized
from ....ops.formats import BLOCK_CODES, BLOCK_INPUTS, FLOAT32, INT8, largest
from ....registry import Array, DType, Layout, Spec
from ..codegen.control import Attempt
from ..codegen.cpu import CPU
from ..codegen.launch import Run
from ..codegen.values import F32, Value, is_finite, minimum, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.division import divide
from ..formats.encode import Encoding, encode, zero_nans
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
from .quantize import attempt_quick_division, reciprocal_for_quick_division

_LARGEST_QUICK_PEAK = 2.0**50


@dataclass(frozen=True)
class QuantizeBlocks(Recipe):
    """Divide each block by a scale that maps its largest magnitude to the constant `code_max`."""

    encoding: Encoding

    def measure(self) -> Peak:
        return Peak()

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        peak = decode(blocks.measured())
        scale = peak / blocks.constants["code_max"].to(F32)
        cap = minimum(1 / blocks.constants["min_scale"].to(F32), largest(FLOAT32))
        scale = where(is_finite(peak), minimum(scale, cap), scale)
        blocks.write("scale", scale.bits)
        blocks.allow_shortcut(is_finite(scale) & (scale > 0))
        if self.encoding.dtype != INT8:
            if not CPU.has_avx512:
                return {"scale": scale}
            # Under a capped scale, a larger peak could give a quotient that overflows.
            blocks.allow_shortcut(peak < _LARGEST_QUICK_PEAK)
        return {"scale": scale, "reciprocal": reciprocal_for_quick_division(blocks, scale)}

    def result(self, elements: Elements) -> Value:
        x, scale = decode(elements.sources[0]), elements.factors["scale"]
        dtype, reciprocal = self.encoding.dtype, elements.factors.get("reciprocal")
        if dtype == INT8:
            quick = partial(attempt_quick_division, elements, dtype)
            return elements.shortcut(quick, lambda: encode(x / scale, self.encoding))

        def quotients() -> Attempt:
            # Without AVX-512 the divider keeps up with the encoder, so dividing costs nothing.
            steps = x / scale if reciprocal is None else divide(x, scale, reciprocal)
            return Attempt(steps, elements.ordinary)

        steps = elements.shortcut(quotients, lambda: zero_nans(x / scale))
        return encode(steps, self.encoding, has_nans=False)


def _grid(x: Layout, group_list: Layout | None, block_rows: int, block_columns: int) -> Grid:
    *batches, rows, columns = x.shape
    groups = None if group_list is None else group_list.size
    return Grid(math.prod(batches), rows, columns, block_rows, block_columns, groups)


def _with_group_ends(run: Run, position: int, group_list_type: int) -> Run:
    """Wrap `run` so that it gets a copy of the group list, as cumulative end rows in int64."""

    def convert_and_run(*arrays: Array) -> None:
        ends = arrays[position].astype(np.int64)
        run(*arrays[:position], ends.cumsum() if group_list_type else ends, *arrays[position + 1 :])

    return convert_and_run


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
    dst_type_max: float,
    out: Quantized,
) -> Run:
    grid = _grid(x, group_list, row_block_size, col_block_size)
    groups = [] if group_list is None else [group_ends(group_list.size)]
    operands = [source("x", x), *groups, target(out.y), block_result("scale", out.scale)]
    recipe = QuantizeBlocks(Encoding(dst_type, round_mode))
    code_max = dst_type_max or largest(dst_type)
    run = tiled(recipe, grid, operands, min_scale=min_scale, code_max=code_max)
    return _with_group_ends(run, 1, group_list_type) if groups else run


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
    return _with_group_ends(run, 2, group_list_type) if groups else run
