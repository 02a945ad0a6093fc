"""Logical ops. Truth is a mask and a comparison, so dtypes of one width share their code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from ....ops.formats import (
    COMPLEXES,
    E8M0,
    FLOAT_FORMATS,
    INTEGER_FORMATS,
    Specials,
)
from ....registry import DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.packing import saturate_to_bytes
from ..codegen.values import I8, I16, I32, I64, Value, constant
from ..loops import Elements, Recipe
from ..nests import as_bits, elementwise


@dataclass(frozen=True)
class Logical(Recipe):
    """An operation on the truth of the inputs, each of which has an entry in `masks`."""

    operation: Callable[..., Value]
    masks: tuple[int | None, ...]

    def result(self, elements: Elements) -> Value:
        truths = [
            _truth(x.bits, mask) for x, mask in zip(elements.sources, self.masks, strict=True)
        ]
        return self.operation(*truths).to(I8)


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


@cache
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


def logical(operation: Callable[..., Value], inputs: Sequence[Layout], out: Spec) -> Run:
    masks = tuple([_truth_mask(x.dtype) for x in inputs])
    return elementwise(Logical(operation, masks), [as_bits(x) for x in inputs], out)
