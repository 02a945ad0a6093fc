"""Logical ops. Truth is a mask and a comparison, so dtypes of one width share their code."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from .... import ops
from ....ops.formats import (
    COMPLEXES,
    E8M0,
    FLOAT_FORMATS,
    INTEGER_FORMATS,
    LOGICAL_INPUTS,
    Specials,
)
from ....registry import DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.packing import saturate_to_bytes
from ..codegen.values import I8, I16, I32, I64, Value, constant
from ..declaration import kernel
from ..loops import Elements, Recipe, elementwise


@dataclass(frozen=True)
class Logical(Recipe):
    """`operation` names a function of the `operator` module. `masks` has one entry per input."""

    operation: str
    masks: tuple[int | None, ...]

    def result(self, elements: Elements) -> Value:
        truths = [
            _truth(x.bits, mask) for x, mask in zip(elements.sources, self.masks, strict=True)
        ]
        operate: Callable[..., Value] = getattr(operator, self.operation)
        return operate(*truths).to(I8)


def _truth(bits: Value, mask: int | None) -> Value:
    if mask is None:
        return constant(1, I8, bits.lanes).differs(0)
    if bits.kind in (I16, I32):
        return saturate_to_bytes(bits & mask).differs(0)
    if mask.bit_length() <= 64:
        return (bits & mask).differs(0)
    halves = bits.view(I64)
    real, imaginary = (halves.pick(range(start, halves.lanes, 2)) for start in (0, 1))
    return _truth(real | imaginary, mask >> 64)


def _truth_mask(dtype: DType) -> int | None:
    """The bits that are set in a non-zero element; None if there is no zero."""
    bits = 8 * dtype.itemsize
    if dtype == E8M0:
        return None
    if dtype in COMPLEXES:
        return ((1 << (bits // 2 - 1)) - 1) * ((1 << (bits // 2)) + 1)
    if dtype in INTEGER_FORMATS:
        bits = INTEGER_FORMATS[dtype].bits
    elif dtype in FLOAT_FORMATS and FLOAT_FORMATS[dtype].specials is not Specials.NAN_SIGN_BIT:
        bits -= 1
    return (1 << bits) - 1


def _logical(operation: str, inputs: list[Layout], out: Spec) -> Run:
    masks = tuple(_truth_mask(x.dtype) for x in inputs)
    opaque = [Layout(x.shape, f"V{x.dtype.itemsize}", x.strides) for x in inputs]
    return elementwise(Logical(operation, masks), opaque, out)


@kernel(ops.logical_and, LOGICAL_INPUTS)
def logical_and(x: Layout, y: Layout, *, out: Spec) -> Run:
    return _logical("and_", [x, y], out)


@kernel(ops.logical_or, LOGICAL_INPUTS)
def logical_or(x: Layout, y: Layout, *, out: Spec) -> Run:
    return _logical("or_", [x, y], out)


@kernel(ops.logical_xor, LOGICAL_INPUTS)
def logical_xor(x: Layout, y: Layout, *, out: Spec) -> Run:
    return _logical("xor", [x, y], out)


@kernel(ops.logical_not, LOGICAL_INPUTS)
def logical_not(x: Layout, *, out: Spec) -> Run:
    return _logical("invert", [x], out)
