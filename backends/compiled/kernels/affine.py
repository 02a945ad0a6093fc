"""Affine quantization in ONNX's convention."""

from dataclasses import dataclass
from functools import partial

from .... import ops
from ....ops.formats import (
    AFFINE_DEQUANTIZE_CODES,
    FLOAT64,
    FLOATS,
    INTEGER_FORMATS,
    SMALL_INTEGERS,
)
from ....registry import DType, Layout, Spec
from ..codegen.control import Attempt
from ..codegen.launch import Run
from ..codegen.values import I16, I32, Value, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.division import divide, suits_quantizing
from ..formats.encode import Encoding, encode, zero_nans
from ..formats.integers import attempt_small_integers, round_even
from ..formats.stored import working_kind
from ..loops import Blocks, Elements, Recipe
from .dequantize import Dequantize
from .grids import with_given_scales


@dataclass(frozen=True)
class QuantizeAffine(Recipe):
    encoding: Encoding

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        kind = working_kind(blocks.dtypes["x"])
        # A scale of -0.0 must not flip signs.
        factors = {"scale": abs(decode(blocks.read("scale"), kind))}
        blocks.allow_shortcut(factors["scale"] > 0)
        if "zero_point" in blocks.dtypes:
            factors["zero_point"] = decode(blocks.read("zero_point"), kind)
        return factors

    def result(self, elements: Elements) -> Value:
        scale, zero_point = elements.factors["scale"], elements.factors.get("zero_point")
        x = decode(elements.sources[0], scale.kind)
        steps, to_integers = x / scale, self.encoding.dtype in INTEGER_FORMATS
        if to_integers:
            steps = zero_nans(steps)
        else:
            both_zero = (x.bits | scale.bits).view(x.kind).equals(0)
            steps = elements.unless_ordinary(steps, partial(where, both_zero, 0))
        if zero_point is not None:
            offset = zero_point.to(x.kind, signed=True)
            steps = (round_even(steps) if to_integers else steps) + offset
        return encode(steps, self.encoding, has_nans=not to_integers)


@dataclass(frozen=True)
class QuantizeToSmallIntegers(QuantizeAffine):
    """In float32. These codes take so little work that the divider would set the pace."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        factors = super().factors(blocks)
        blocks.allow_shortcut(suits_quantizing(factors["scale"]))
        if "zero_point" in factors:
            factors["zero_point"] = factors["zero_point"].to(I32).to(I16)
        return {**factors, "reciprocal": 1 / factors["scale"]}

    def result(self, elements: Elements) -> Value:
        factors, dtype = elements.factors, self.encoding.dtype

        def quick() -> Attempt:
            steps = divide(decode(elements.sources[0]), factors["scale"], factors["reciprocal"])
            return attempt_small_integers(steps, dtype, factors.get("zero_point"))

        return elements.shortcut(quick, partial(super().result, elements))


@kernel(ops.quantize_affine, FLOATS)
def quantize_affine(
    x: Layout,
    scale: Layout,
    zero_point: Layout | None,
    *,
    axis: int | None,
    block_size: int,
    dtype: DType,
    saturate: bool,
    out: Spec,
) -> Run:
    is_small = dtype in SMALL_INTEGERS and x.dtype != FLOAT64
    recipe = (QuantizeToSmallIntegers if is_small else QuantizeAffine)(
        Encoding(dtype, saturate=saturate)
    )
    scales = {"scale": scale, "zero_point": zero_point}
    return with_given_scales(recipe, x, scales, out, axis, block_size)


@kernel(ops.dequantize_affine, AFFINE_DEQUANTIZE_CODES)
def dequantize_affine(
    x: Layout,
    scale: Layout,
    zero_point: Layout | None,
    *,
    axis: int | None,
    block_size: int,
    dtype: DType,
    out: Spec,
) -> Run:
    scales = {"scale": scale, "zero_point": zero_point}
    return with_given_scales(Dequantize(), x, scales, out, axis, block_size)
