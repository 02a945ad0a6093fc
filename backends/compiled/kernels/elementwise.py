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

# With fewer rows than this, decoding a broadcast row each time beats storing it decoded.
_LEAST_ROWS = 16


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
    axis = _channel_axis(x, y) if x.shape == out.shape and x.dtype.itemsize == 2 else None
    if axis is None:
        return elementwise(Product(), [x, y], out)
    return with_given_scales(Product(), x, {"y": y}, out, axis)


def _channel_axis(x: Layout, y: Layout) -> int | None:
    """The one axis of x along which y varies, if it pays to take y as factors."""
    axes = [axis + x.ndim - y.ndim for axis, size in enumerate(y.shape) if size > 1]
    if len(axes) != 1 or x.size < WORTH_COMPILING_FOR:
        return None
    least_uses = _LEAST_ROWS if y.shape[-1] > 1 else 2
    return axes[0] if x.size >= least_uses * y.size else None


@kernel(ops.squared_l2_norm_grad, FLOATS)
def squared_l2_norm_grad(x: Layout, out_grad: Layout, *, out: Spec) -> Run:
    return elementwise(Product(doubled=True), [x, Layout((), out_grad.dtype)], out)


def copy(x: Layout) -> Run:
    return elementwise(Recipe(), [x], x)
