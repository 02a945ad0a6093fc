"""Casts, products and copies."""

from dataclasses import dataclass

from .... import ops
from ....ops.formats import CAST_SOURCES, E5M2, FLOAT16, FLOATS
from ....registry import DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import Value
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, float16_to_e5m2
from ..formats.stored import working_kind
from ..loops import Blocks, Elements, Recipe, elementwise
from ..loops.placement import WORTH_COMPILING_FOR
from .grids import with_given_scales


@dataclass(frozen=True)
class Cast(Recipe):
    encoding: Encoding

    def result(self, elements: Elements) -> Value:
        (x,) = elements.sources
        if (x.dtype, self.encoding.dtype) == (FLOAT16, E5M2):
            return float16_to_e5m2(x.bits, self.encoding.saturate)
        return encode(decode(x, working_kind(x.dtype)), self.encoding)


@dataclass(frozen=True)
class Product(Recipe):
    """Of two sources, or of one and a 16-bit `y` for each channel, which is decoded only once."""

    doubled: bool = False

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        return {"y": decode(blocks.read("y"))} if "y" in blocks.dtypes else {}

    def result(self, elements: Elements) -> Value:
        sources = elements.sources
        kind = working_kind(*(x.dtype for x in sources))
        x, y = *(decode(each, kind) for each in sources), *elements.factors.values()
        return encode(x * y * 2 if self.doubled else x * y, Encoding(sources[0].dtype))


@kernel(ops.cast, CAST_SOURCES)
def cast(x: Layout, *, dtype: DType, saturate: bool, round_mode: str, out: Spec) -> Run:
    return elementwise(Cast(Encoding(dtype, round_mode, saturate)), [x], out)


@kernel(ops.multiply, FLOATS)
def multiply(x: Layout, y: Layout, *, out: Spec) -> Run:
    axes = [axis - y.ndim + x.ndim for axis, size in enumerate(y.shape) if size > 1]
    is_by_channel = len(axes) == 1 and y.size < x.size and x.shape == out.shape
    if is_by_channel and x.dtype.itemsize == 2 and x.size >= WORTH_COMPILING_FOR:
        return with_given_scales(Product(), x, {"y": y}, out, axes[0])
    return elementwise(Product(), [x, y], out)


@kernel(ops.squared_l2_norm_grad, FLOATS)
def squared_l2_norm_grad(x: Layout, out_grad: Layout, *, out: Spec) -> Run:
    return elementwise(Product(doubled=True), [x, Layout((), out_grad.dtype)], out)


def copy(x: Layout) -> Run:
    return elementwise(Recipe(), [x], x)
