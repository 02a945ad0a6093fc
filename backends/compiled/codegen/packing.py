"""Narrowing and widening of lanes, and look-ups in lanes of one byte.

Moving a lane from one half of an AVX2 register to the other is slow, so these functions leave the
lanes in whatever order comes cheapest. A value knows its order, and is sorted when it is stored.
"""

from collections.abc import Iterable
from dataclasses import replace

from .control import WIDE
from .function import target
from .values import (
    I8,
    I16,
    I32,
    Kind,
    Number,
    Value,
    alike,
    call,
    clamp,
    constant,
    constants,
    integer,
    intrinsic,
    join,
    vector,
    where,
    width,
)

_REGISTER_BITS = 256
NO_INT16 = -(1 << 15)
# Of each 16 lanes, the even and then the odd ones: a shift or a mask parts them, and joins them.
PAIRED = tuple(lane for start in (0, 1, 16, 17) for lane in range(start, start + WIDE // 2, 2))


def to_upper_half(bits: Value) -> Value:
    """Each lane as the upper half of one that is twice as wide."""
    size = width(bits.kind)
    if bits.order != PAIRED:
        return bits.to(integer(2 * size)) << size
    pairs = bits.view(integer(2 * size))
    lanes = join([pairs << size, pairs & (-1 << size)])
    return replace(lanes, order=(*range(0, WIDE, 2), *range(1, WIDE, 2)))


def from_halves(low: Number, high: Value) -> Value:
    """Lanes twice as wide. It undoes the order that narrowing leaves."""
    low, high = alike(low, high)
    places = _packed_places(2 * width(high.kind)) if _has_packs(high) else range(high.lanes)
    sources = sorted(range(high.lanes), key=places.__getitem__)
    both = low.unordered.pick(
        (place + side for place in sources for side in (0, high.lanes)), high.unordered
    )
    return replace(both.view(integer(2 * width(high.kind))), order=high.lanes_at(sources))


def for_widening_twice(codes: Value) -> Value:
    """Bytes in the order from which `from_halves`, used twice, gives lanes in turn."""
    if not _has_packs(codes):
        return codes
    first, second = _packed_places(32), _packed_places(16)
    return codes.arranged(tuple(first[place] for place in second))


def upper_half(values: Value) -> Value:
    """The upper half of each lane, whose lower half must be zero."""
    size = width(values.kind) // 2
    if values.order != PAIRED:
        return (values >> size).to(integer(size))
    even, odd = _parted(values)
    return ((even >> size) | odd).view(integer(size))


def halves(values: Value) -> tuple[Value, Value]:
    """The lower and the upper half of each lane."""
    size = width(values.kind) // 2
    kind, mask = integer(size), (1 << size) - 1
    if values.order == PAIRED:
        even, odd = _parted(values)
        return ((even & mask) | (odd << size)).view(kind), ((even >> size) | (odd & ~mask)).view(
            kind
        )
    if not _has_packs(values):
        return values.to(kind), (values >> size).to(kind)
    places, both = _packed_places(width(values.kind)), values.unordered.view(kind)
    low, high = (both.pick(2 * place + half for place in places) for half in (0, 1))
    order = values.lanes_at(places)
    return replace(low, order=order), replace(high, order=order)


def saturate_to_int16(values: Value) -> Value:
    return _halve(values, I16, signed=True)


def saturate_to_bytes(values: Value, *, signed: bool = True) -> Value:
    return _halve(saturate_to_int16(values) if values.kind == I32 else values, I8, signed=signed)


def round_to_int16(values: Value) -> Value:
    """Round float32 to even. NaN gives NO_INT16, and what doesn't fit gives that or saturates."""
    if not _has_packs(values):
        return where(abs(values) < -NO_INT16 - 1, intrinsic("rint", values).to(I16), NO_INT16)
    return saturate_to_int16(_by_register("llvm.x86.avx.cvt.ps2dq.256", values))


def merge_halves_to_bytes(values: Value, shift: int) -> Value:
    """`low + (high >> shift)` of each lane's signed halves, where the sum fits a byte.

    The bits that are shifted out must be zero.
    """
    if not _has_packs(values):
        return (values + (values >> (16 + shift))).to(I8)
    weights = constant((1 << 16) | (1 << shift), I32, 8).view(I16)
    sums = _by_register("llvm.x86.avx2.pmadd.wd", values, weights)
    return saturate_to_bytes(saturate_to_int16(sums) >> shift, signed=False)


def look_up(table: Iterable[int], index: Value) -> Value:
    """The entry of a table of 16 bytes for each lane, which must be from 0 to 15."""
    entries = list(table)
    if not _has_packs(index):
        return constants(entries, I8).take(index)
    found = call("llvm.x86.avx2.pshuf.b", vector(I8, WIDE), constants(entries * 2, I8), index)
    return replace(found, order=index.order)


def _parted(values: Value) -> list[Value]:
    return [values.pick(range(start, WIDE, 2)) for start in (0, 1)]


def _has_packs(values: Value) -> bool:
    return target().has_avx2 and values.lanes == WIDE


def _registers(values: Value) -> list[Value]:
    return values.unordered.split(_REGISTER_BITS // width(values.kind))


def _by_register(name: str, values: Value, *others: Value) -> Value:
    """An instruction that gives 32-bit integers, applied to each register."""
    parts = [part.view(others[0].kind) if others else part for part in _registers(values)]
    results = [call(name, vector(I32, 8), part, *others) for part in parts]
    return replace(join(results), order=values.order)


def _packed_places(size: int) -> list[int]:
    """Where AVX2 takes each narrowed lane from: both registers' low halves, then the high ones."""
    run = _REGISTER_BITS // 2 // size
    starts = (pair + half * run for pair in range(0, WIDE, 4 * run) for half in (0, 2, 1, 3))
    return [start + place for start in starts for place in range(run)]


def _halve(values: Value, kind: Kind, *, signed: bool) -> Value:
    if not _has_packs(values):
        low = -(1 << (width(kind) - 1)) if signed else 0
        return clamp(values, low, low + (1 << width(kind)) - 1).to(kind)
    name = f"llvm.x86.avx2.pack{'ss' if signed else 'us'}{'dw' if kind == I16 else 'wb'}"
    parts, result = _registers(values), vector(kind, _REGISTER_BITS // width(kind))
    packed = join([call(name, result, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)])
    return replace(packed, order=values.lanes_at(_packed_places(width(values.kind))))
