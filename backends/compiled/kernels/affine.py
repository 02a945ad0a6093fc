"""Affine quantization in ONNX's convention."""

from dataclasses import dataclass

from .... import ops
from ....ops.formats import AFFINE_DEQUANTIZE_CODES, FLOATS, INTEGER_FORMATS
from ....registry import DType, Layout, Spec
from ..codegen.control import Attempt
from ..codegen.launch import Run
from ..codegen.values import F32, Value, any_nan, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.division import divide, suits_quantizing
from ..formats.encode import Encoding, attempt_small_integers, encode, round_even, zero_nans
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
        scale = abs(decode(blocks.read("scale"), kind))
        factors = {"scale": scale}
        if kind == F32:
            blocks.allow_shortcut(suits_quantizing(scale))
            factors["reciprocal"] = 1 / scale
        if "zero_point" in blocks.dtypes:
            factors["zero_point"] = decode(blocks.read("zero_point"), kind)
        return factors

    def result(self, elements: Elements) -> Value:
        factors, dtype = elements.factors, self.encoding.dtype
        scale, zero_point = factors["scale"], factors.get("zero_point")
        x = decode(elements.sources[0], scale.kind)
        integers = INTEGER_FORMATS.get(dtype)

        def codes(steps: Value, *, has_nans: bool) -> Value:
            if zero_point is not None:
                steps = (round_even(steps) if integers else steps) + zero_point
            return encode(steps, self.encoding, has_nans=has_nans)

        def careful() -> Value:
            if integers:
                return codes(zero_nans(x / scale), has_nans=False)
            both_zero = (x.bits | scale.bits).view(x.kind).equals(0)
            return codes(where(both_zero, 0, x / scale), has_nans=True)

        def quick() -> Attempt:
            steps = divide(x, scale, factors["reciprocal"])
            if integers and integers.bits <= 8:
                return attempt_small_integers(steps, dtype, integers.min, integers.max, zero_point)
            has_nans = zero_point is not None and not integers
            return Attempt(codes(steps, has_nans=has_nans), ~any_nan(steps))

        return elements.shortcut(quick, careful) if "reciprocal" in factors else careful()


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
    recipe = QuantizeAffine(Encoding(dtype, saturate=saturate))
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
