"""Narrowing of lanes, with saturation.

Moving a lane from one half of an AVX2 register to the other is slow, so these functions leave the
lanes in whatever order comes cheapest. A value knows its order, and is sorted when it is stored.
"""

from dataclasses import replace

from .control import WIDE
from .cpu import CPU
from .values import (
    I8,
    I16,
    I32,
    Kind,
    Value,
    call,
    clamp,
    constant,
    intrinsic,
    join,
    vector,
    where,
    width,
)

_REGISTER_BITS = 256
NO_INT16 = -(1 << 15)


def saturate_to_int16(values: Value) -> Value:
    return _halve(values, I16, signed=True)


def saturate_to_bytes(values: Value, *, signed: bool = True) -> Value:
    return _halve(saturate_to_int16(values) if values.kind == I32 else values, I8, signed=signed)


def round_to_int16(values: Value) -> Value:
    """Round float32 to even. NaN gives NO_INT16, and what doesn't fit gives that or saturates."""
    if not fills_avx2(values):
        return where(abs(values) < -NO_INT16 - 1, intrinsic("rint", values).to(I16), NO_INT16)
    return saturate_to_int16(_by_register("llvm.x86.avx.cvt.ps2dq.256", values))


def merge_halves_to_bytes(values: Value, shift: int) -> Value:
    """`low + (high >> shift)` of each lane's signed halves, where the sum fits a byte.

    The bits that are shifted out must be zero.
    """
    if not fills_avx2(values):
        return (values + (values >> (16 + shift))).to(I8)
    weights = constant((1 << 16) | (1 << shift), I32, 8).view(I16)
    sums = _by_register("llvm.x86.avx2.pmadd.wd", values, weights)
    return saturate_to_bytes(saturate_to_int16(sums) >> shift, signed=False)


def fills_avx2(values: Value) -> bool:
    """Whether AVX2's own instructions apply: it is there, and even bytes fill a register."""
    return CPU.has_avx2 and values.lanes == WIDE


def _registers(values: Value) -> list[Value]:
    return values.unordered.split(_REGISTER_BITS // width(values.kind))


def _by_register(name: str, values: Value, *others: Value) -> Value:
    """An instruction that gives 32-bit integers, applied to each register."""
    parts = [part.view(others[0].kind) if others else part for part in _registers(values)]
    results = [call(name, vector(I32, 8), part, *others) for part in parts]
    return replace(join(results), order=values.order)


def packed_places(size: int) -> list[int]:
    """Where AVX2 takes each narrowed lane from: both registers' low halves, then the high ones."""
    run = _REGISTER_BITS // 2 // size
    starts = (pair + half * run for pair in range(0, WIDE, 4 * run) for half in (0, 2, 1, 3))
    return [start + place for start in starts for place in range(run)]


def _halve(values: Value, kind: Kind, *, signed: bool) -> Value:
    if not fills_avx2(values):
        low = -(1 << (width(kind) - 1)) if signed else 0
        return clamp(values, low, low + (1 << width(kind)) - 1).to(kind)
    name = f"llvm.x86.avx2.pack{'ss' if signed else 'us'}{'dw' if kind == I16 else 'wb'}"
    parts, result = _registers(values), vector(kind, _REGISTER_BITS // width(kind))
    packed = join([call(name, result, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)])
    return replace(packed, order=values.lanes_at(packed_places(width(values.kind))))
