"""Affine quantization in ONNX's convention."""

from dataclasses import dataclass

from .... import ops
from ....ops.formats import AFFINE_DEQUANTIZE_CODES, FLOATS, INTEGER_FORMATS
from ....registry import DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import Value, where
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, round_even, zero_nans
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
        if "zero_point" in blocks.dtypes:
            factors["zero_point"] = decode(blocks.read("zero_point"), kind)
        return factors

    def result(self, elements: Elements) -> Value:
        scale, zero_point = elements.factors["scale"], elements.factors.get("zero_point")
        x = decode(elements.sources[0], scale.kind)
        to_integers = self.encoding.dtype in INTEGER_FORMATS
        if to_integers:
            steps = zero_nans(x / scale)
        else:
            steps = where((x.bits | scale.bits).view(x.kind).equals(0), 0, x / scale)
        if zero_point is not None:
            steps = (round_even(steps) if to_integers else steps) + zero_point
        return encode(steps, self.encoding, has_nans=not to_integers)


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
