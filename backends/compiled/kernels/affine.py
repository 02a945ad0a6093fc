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
from ..codegen.launch import Run
from ..codegen.values import I16, I32, Value, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, zero_nans
from ..formats.integers import round_even
from ..loops import Blocks, Elements, Recipe
from .dequantize import Dequantize
from .grids import with_given_scales
from .quantize import (
    attempt_quick_division,
    given_scale,
    reciprocal_for_quick_division,
    shifted_input,
)


@dataclass(frozen=True)
class QuantizeAffine(Recipe):
    """`x / scale + zero_point`, in any dtype of codes."""

    encoding: Encoding

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        factors = given_scale(blocks)
        blocks.allow_shortcut(factors["scale"] > 0)
        if "zero_point" in blocks.dtypes:
            factors["zero_point"] = decode(blocks.read("zero_point"), factors["scale"].kind)
        return factors

    def result(self, elements: Elements) -> Value:
        scale, zero_point = elements.factors["scale"], elements.factors.get("zero_point")
        x = shifted_input(elements)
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
    """The same in float32, with a quicker path for integer codes of 8 bits or fewer."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        factors = super().factors(blocks)
        if "zero_point" in factors:
            factors["zero_point"] = factors["zero_point"].to(I32).to(I16)
        return {**factors, "reciprocal": reciprocal_for_quick_division(blocks, factors["scale"])}

    def result(self, elements: Elements) -> Value:
        quick = partial(attempt_quick_division, elements, self.encoding.dtype)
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
