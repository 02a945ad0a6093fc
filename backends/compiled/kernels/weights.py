"""Packing and unpacking of 4-bit codes."""

from dataclasses import dataclass

from .... import ops
from ....ops.formats import UINT8
from ....ops.weights.nibbles import NIBBLES
from ....registry import DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import Value
from ..declaration import kernel
from ..loops import Elements, Recipe, source, target, tiled
from .grids import along_axis


@dataclass(frozen=True)
class LowNibble(Recipe):
    """Copy each code without the upper half of its byte. The loop does the packing."""

    def result(self, elements: Elements) -> Value:
        return elements.sources[0].bits & 0xF


@kernel(ops.pack_nibbles, NIBBLES)
def pack_nibbles(x: Layout, *, out: Spec) -> Run:
    grid = along_axis(x, x.shape, x.ndim - 1, 1).unblocked()
    return tiled(LowNibble(), grid, [source("x", x), target(out, packed=True)])


@kernel(ops.unpack_nibbles, (UINT8,))
def unpack_nibbles(x: Layout, *, dtype: DType, out: Spec) -> Run:
    grid = along_axis(x, out.shape, x.ndim - 1, 1).unblocked()
    return tiled(LowNibble(), grid, [source("x", x, dtype), target(out)])
