"""Narrowing of 32-bit lanes to bytes.

AVX2 narrows within each half of a register, so LLVM reorders the lanes after every step. That is
slow, and once at the end is enough: these functions leave the lanes shuffled, all in the same way,
until `in_order`. On other targets they are plain conversions, and there is nothing to reorder.
"""

from .control import WIDE
from .function import target
from .values import I8, I16, I32, Kind, Value, alike, call, clamp, join, vector, width

_REGISTER_BITS = 256


def saturate_to_bytes(values: Value, *, signed: bool = True) -> Value:
    return _halve(_halve(values, I16, signed=True), I8, signed=signed)


def merge_halves_to_bytes(values: Value, shift: int) -> Value:
    """`low + (high >> shift)` of each lane's signed halves, where the sum fits a byte.

    The bits that are shifted out must be zero.
    """
    if not _shuffles(values):
        return (values + (values >> (16 + shift))).to(I8)
    weights = alike(values, (1 << 16) | (1 << shift), lanes=values.lanes)[1]
    pairs = zip(_registers(values.view(I16)), _registers(weights.view(I16)), strict=True)
    sums = join([call("llvm.x86.avx2.pmadd.wd", vector(I32, 8), *pair) for pair in pairs])
    return _halve(_halve(sums, I16, signed=True) >> shift, I8, signed=False)


def in_order(packed: Value) -> Value:
    if not _shuffles(packed):
        return packed
    return packed.view(I32).pick([0, 4, 1, 5, 2, 6, 3, 7]).view(I8)


def _shuffles(values: Value) -> bool:
    return target().widest_is_avx2 and values.lanes == WIDE


def _registers(values: Value) -> list[Value]:
    return values.split(_REGISTER_BITS // width(values.kind))


def _halve(values: Value, kind: Kind, *, signed: bool) -> Value:
    if not _shuffles(values):
        low = -(1 << (width(kind) - 1)) if signed else 0
        return clamp(values, low, low + (1 << width(kind)) - 1).to(kind)
    name = f"llvm.x86.avx2.pack{'ss' if signed else 'us'}{'dw' if kind == I16 else 'wb'}"
    parts, result = _registers(values), vector(kind, _REGISTER_BITS // width(kind))
    return join([call(name, result, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)])
