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
from ..loops import Elements, Recipe, elementwise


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
    doubled: bool = False

    def result(self, elements: Elements) -> Value:
        x, y = elements.sources
        kind = working_kind(x.dtype, y.dtype)
        product = decode(x, kind) * decode(y, kind)
        return encode(product * 2 if self.doubled else product, Encoding(x.dtype))


@kernel(ops.cast, CAST_SOURCES)
def cast(x: Layout, *, dtype: DType, saturate: bool, round_mode: str, out: Spec) -> Run:
    return elementwise(Cast(Encoding(dtype, round_mode, saturate)), [x], out)


@kernel(ops.multiply, FLOATS)
def multiply(x: Layout, y: Layout, *, out: Spec) -> Run:
    return elementwise(Product(), [x, y], out)


@kernel(ops.squared_l2_norm_grad, FLOATS)
def squared_l2_norm_grad(x: Layout, out_grad: Layout, *, out: Spec) -> Run:
    return elementwise(Product(doubled=True), [x, Layout((), out_grad.dtype)], out)


def copy(x: Layout) -> Run:
    return elementwise(Recipe(), [x], x)
