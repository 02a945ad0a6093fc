"""NVFP4 quantization."""

import math
from dataclasses import dataclass

import numpy as np

from .... import ops
from ....ops.formats import (
    BLOCK_INPUTS,
    E2M1,
    E4M3FN,
    FLOAT32,
    NVFP4_BLOCK_SIZE,
    NVFP4_CODES,
    NVFP4_MAX,
    NVFP4_MIN_BLOCK_SCALE,
    NVFP4_MIN_TENSOR_SCALE,
    largest,
)
from ....ops.nvfp4 import NVFP4Quantized
from ....registry import Array, DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import Value, is_finite, maximum, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, zero_nans
from ..formats.stored import Stored
from ..loops import (
    ONE_BLOCK,
    Blocks,
    Elements,
    Peak,
    Recipe,
    block_result,
    per_block,
    source,
    target,
    tiled,
)
from .dequantize import Dequantize
from .grids import along_axis
from .reductions import reduction


@dataclass(frozen=True)
class TensorScale(Recipe):
    """Store the tensor scale as float32. It is the one `given`, or else comes from the `peak`."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        if "given" in blocks.dtypes:
            scale = decode(blocks.read("given"))
        else:
            wanted = decode(blocks.read("peak")) / NVFP4_MAX
            scale = maximum(wanted, NVFP4_MIN_TENSOR_SCALE)
        blocks.write("tensor_scale", scale.bits)
        return {}


@dataclass(frozen=True)
class QuantizeNvfp4(Recipe):
    """Find each block's FP8 scale under the tensor scale, and quantize the block with both."""

    def measure(self) -> Peak:
        return Peak()

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        peak, overall = decode(blocks.measured()), decode(blocks.read("tensor_scale"))
        wanted = maximum((peak / largest(E2M1)) / overall, NVFP4_MIN_BLOCK_SCALE)
        scale = encode(where(is_finite(peak), wanted, math.nan), Encoding(E4M3FN))
        blocks.write("scale", scale)
        multiplier = (1 / overall) / decode(Stored(scale, E4M3FN))
        blocks.allow_shortcut(is_finite(multiplier))
        return {"multiplier": multiplier}

    def result(self, elements: Elements) -> Value:
        scaled = decode(elements.sources[0]) * elements.factors["multiplier"]
        return encode(elements.unless_ordinary(scaled, zero_nans), Encoding(E2M1), has_nans=False)


@kernel(ops.nvfp4_quant, BLOCK_INPUTS)
def nvfp4_quant(
    x: Layout, tensor_scale: Layout | None, *, packed: bool, out: NVFP4Quantized
) -> Run:
    overall = Layout((), FLOAT32)
    origin = (
        per_block("given", tensor_scale) if tensor_scale else per_block("peak", Layout((), x.dtype))
    )
    find_overall = tiled(TensorScale(), ONE_BLOCK, [origin, block_result("tensor_scale", overall)])
    operands = [
        source("x", x),
        target(out.y, packed=packed),
        block_result("scale", out.scale),
        per_block("tensor_scale", overall),
    ]
    quantize = tiled(
        QuantizeNvfp4(), along_axis(x, x.shape, x.ndim - 1, NVFP4_BLOCK_SIZE), operands
    )

    def run(values: Array, origin: Array, y: Array, scale: Array, overall: Array) -> None:
        find_overall(origin, overall)
        quantize(values, y, scale, overall)

    if tensor_scale:
        return run
    find_peak = reduction(Peak(only_finite=True), x, tuple(range(x.ndim)), x.dtype)

    def run_from_peak(values: Array, *outputs: Array) -> None:
        peak = np.empty((), x.dtype)
        find_peak(values, peak)
        run(values, peak, *outputs)

    return run_from_peak


@kernel(ops.nvfp4_dequant, NVFP4_CODES)
def nvfp4_dequant(
    y: Layout, scale: Layout, tensor_scale: Layout, *, packed: bool, dtype: DType, out: Spec
) -> Run:
    operands = [
        source("x", y, E2M1 if packed else None),
        per_block("scale", scale),
        per_block("tensor_scale", tensor_scale),
        target(out),
    ]
    return tiled(Dequantize(), along_axis(y, out.shape, out.ndim - 1, NVFP4_BLOCK_SIZE), operands)
