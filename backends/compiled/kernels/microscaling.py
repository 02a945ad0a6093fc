"""Microscaling (MX) quantization."""

import math
from dataclasses import dataclass

import numpy as np

from .... import ops
from ....ops.block import Quantized
from ....ops.formats import (
    BLOCK_INPUTS,
    DUAL_LEVEL_BLOCK_SIZE,
    DUAL_LEVEL_MIN_SCALE,
    E2M1,
    E8M0_NAN,
    FLOAT_FORMATS,
    MX_BLOCK_SIZE,
    MX_CODES,
    FloatFormat,
    largest,
)
from ....ops.microscaling import DualLevelQuantized
from ....registry import Array, DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import F32, I8, Value, is_finite, maximum, minimum, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, float32_bits, zero_nans
from ..formats.stored import Stored
from ..loops import (
    Blocks,
    Elements,
    Grid,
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

_MANTISSA = 0x7FFFFF


@dataclass(frozen=True)
class QuantizeMx(Recipe):
    """Divide each block by a power of two, which comes from the exponent of its peak.

    The constant `bump` is first added to the bits of the peak. That carries into the exponent
    exactly where the scale rule rounds up.
    """

    encoding: Encoding

    def measure(self) -> Peak:
        return Peak()

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        return {"multiplier": self.share_exponent(decode(blocks.measured()), blocks)}

    def result(self, elements: Elements) -> Value:
        return self.codes(decode(elements.sources[0]), elements)

    def share_exponent(self, peak: Value, blocks: Blocks) -> Value:
        """Store the scale, and return its reciprocal, which is exact."""
        bump = blocks.constants["bump"].to(peak.bits.kind)
        emax, bits = FLOAT_FORMATS[self.encoding.dtype].emax, peak.bits
        if emax == 0:
            # A peak just under 2^-126 can then round up to code 1, so its mantissa is normalized.
            bits = where(peak < 1, (peak * 2).bits - (1 << 23), bits)
        code = maximum((bits + bump).shift_signed(23) - emax, 0)
        reciprocal = (254 - code) << 23
        if emax == 0:
            # The largest scale, 2^127, can then occur too. Its reciprocal is subnormal.
            code, reciprocal = minimum(code, 254), maximum(reciprocal, 1 << 22)
        blocks.write("scale", where(is_finite(peak), code, E8M0_NAN).to(I8))
        blocks.allow_shortcut(is_finite(peak))
        return where(is_finite(peak), reciprocal.view(F32), math.nan)

    def codes(self, x: Value, elements: Elements) -> Value:
        scaled = elements.unless_ordinary(x * elements.factors["multiplier"], zero_nans)
        return encode(scaled, self.encoding, has_nans=False)


@dataclass(frozen=True)
class Level0Scale(Recipe):
    """Find the outer, float32 scales of dual-level quantization."""

    def measure(self) -> Peak:
        return Peak(only_finite=True)

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        scale = decode(blocks.measured()) * (1 / largest(E2M1))
        blocks.write("level0", where(scale < DUAL_LEVEL_MIN_SCALE, 0, scale).bits)
        return {}


@dataclass(frozen=True)
class QuantizeDualLevel(QuantizeMx):
    """Divide by the outer scale, and quantize the quotients.

    Dividing and rounding never swap two magnitudes, so the largest quotient is that of the peak.
    """

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        level0 = decode(blocks.read("level0"))
        peak = abs(_divide_by_level0(blocks.measured(), level0))
        return {"level0": level0, "multiplier": self.share_exponent(peak, blocks)}

    def result(self, elements: Elements) -> Value:
        return self.codes(
            _divide_by_level0(elements.sources[0], elements.factors["level0"]), elements
        )


def _divide_by_level0(x: Stored, level0: Value) -> Value:
    """`x / level0`, rounded to the dtype of x. A scale of 0 makes finite values 0."""
    values = decode(x)
    quotient = where(level0.equals(0) & is_finite(values), 0, values / level0)
    return decode(Stored(encode(quotient, Encoding(x.dtype)), x.dtype))


def _bump(scale_rule: str, element: FloatFormat, limit: float) -> int:
    """The constant of `QuantizeMx`. With "rceil", no quotient is above `limit`."""
    return {
        "floor": 0,
        "ceil": _MANTISSA,
        "even": 1 << (22 - element.mantissa_bits),
        "rceil": _MANTISSA - (float32_bits(limit) - float32_bits(2.0**element.emax)),
    }[scale_rule]


def _splits_bytes(grid: Grid) -> bool:
    """Whether packed blocks would share a byte, so that codes must be packed in a second step."""
    return grid.block_columns % 2 == 1 and 1 < grid.block_columns < grid.columns


@kernel(ops.dynamic_mx_quant, BLOCK_INPUTS)
def dynamic_mx_quant(
    x: Layout,
    *,
    dst_type: DType,
    axis: int,
    block_size: int,
    scale_rule: str,
    round_mode: str,
    packed: bool,
    dst_type_max: float,
    out: Quantized,
) -> Run:
    grid = along_axis(x, x.shape, axis, block_size)
    bump = _bump(scale_rule, FLOAT_FORMATS[dst_type], dst_type_max or largest(dst_type))

    def quantize_into(y: Spec, packed: bool) -> Run:
        operands = [source("x", x), target(y, packed=packed), block_result("scale", out.scale)]
        return tiled(QuantizeMx(Encoding(dst_type, round_mode)), grid, operands, bump=bump)

    if not (packed and _splits_bytes(grid)):
        return quantize_into(out.y, packed)
    unpacked = Layout(x.shape, dst_type)
    quantize = quantize_into(unpacked, packed=False)
    pack = tiled(Recipe(), grid.unblocked(), [source("y", unpacked), target(out.y, packed=True)])

    def quantize_then_pack(values: Array, y: Array, scale: Array) -> None:
        codes = np.empty(unpacked.shape, unpacked.dtype)
        quantize(values, codes, scale)
        pack(codes, y)

    return quantize_then_pack


@kernel(ops.mx_dequant, MX_CODES)
def mx_dequant(
    y: Layout, scale: Layout, *, axis: int, block_size: int, packed: bool, dtype: DType, out: Spec
) -> Run:
    grid = along_axis(y, out.shape, axis, block_size)
    stored, others = (
        source("x", y, E2M1 if packed else None),
        [per_block("scale", scale), target(out)],
    )
    if not (packed and _splits_bytes(grid)):
        return tiled(Dequantize(), grid, [stored, *others])
    unpacked = Layout(out.shape, E2M1)
    unpack = tiled(Recipe(), grid.unblocked(), [stored, target(unpacked)])
    dequantize = tiled(Dequantize(), grid, [source("x", unpacked), *others])

    def unpack_then_dequantize(pairs: Array, scale: Array, values: Array) -> None:
        codes = np.empty(unpacked.shape, unpacked.dtype)
        unpack(pairs, codes)
        dequantize(codes, scale, values)

    return unpack_then_dequantize


@kernel(ops.dynamic_dual_level_mx_quant, BLOCK_INPUTS)
def dynamic_dual_level_mx_quant(x: Layout, *, round_mode: str, out: DualLevelQuantized) -> Run:
    level0 = Layout(out.level0_scale.shape, out.level0_scale.dtype)
    coarse = along_axis(x, x.shape, x.ndim - 1, DUAL_LEVEL_BLOCK_SIZE)
    find_level0 = tiled(Level0Scale(), coarse, [source("x", x), block_result("level0", level0)])
    operands = [
        source("x", x),
        target(out.y),
        per_block("level0", level0, shared_by=DUAL_LEVEL_BLOCK_SIZE // MX_BLOCK_SIZE),
        block_result("scale", out.level1_scale),
    ]
    fine = coarse._replace(block_columns=MX_BLOCK_SIZE)
    quantize = tiled(QuantizeDualLevel(Encoding(E2M1, round_mode)), fine, operands, bump=0)

    def run(values: Array, y: Array, level0: Array, level1: Array) -> None:
        find_level0(values, level0)
        quantize(values, y, level0, level1)

    return run
