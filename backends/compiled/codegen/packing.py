"""Narrowing of lanes, with saturation.

Moving a lane from one 128-bit part of an x86 register to another is slow, so these functions leave
the lanes in whatever order comes cheapest. A value knows its order, and is sorted when stored.
"""

from collections.abc import Callable
from dataclasses import replace

from .control import WIDE
from .cpu import CPU
from .values import (
    F32,
    FLOAT32_LANES,
    I8,
    I16,
    I32,
    REGISTER_BYTES,
    Kind,
    Value,
    call,
    clamp,
    constant,
    intrinsic,
    join,
    minimum,
    vector,
    where,
    width,
)

_REGISTER_BITS = 8 * REGISTER_BYTES
NO_INT16 = -(1 << 15)
# The last two arguments of many AVX-512 intrinsics: no mask, and no rounding mode of their own.
_EVERY_LANE, _THREAD_ROUNDING = constant(-1, I16), constant(4, I32)


def saturate_to_int16(values: Value) -> Value:
    return _halve(values, I16, signed=True)


def saturate_to_bytes(values: Value, *, signed: bool = True) -> Value:
    return _halve(saturate_to_int16(values) if values.kind == I32 else values, I8, signed=signed)


def round_to_int16(values: Value) -> Value:
    """Round float32 to even. NaN gives NO_INT16, and what doesn't fit gives that or saturates."""
    if not fills_x86_registers(values):
        return where(abs(values) < -NO_INT16 - 1, intrinsic("rint", values).to(I16), NO_INT16)
    return saturate_to_int16(_by_register(_round_to_int32, values))


def _round_to_int32(register: Value) -> Value:
    result = vector(I32, FLOAT32_LANES)
    if not CPU.has_avx512:
        return call("llvm.x86.avx.cvt.ps2dq.256", result, register)
    name = "llvm.x86.avx512.mask.cvtps2dq.512"
    return call(name, result, register, register.bits, _EVERY_LANE, _THREAD_ROUNDING)


def clamp_magnitude(values: Value, limit: float) -> Value:
    """The lesser of `abs(values)` and `limit`, in float32. NaN gives either itself or `limit`."""
    if not (CPU.has_avx512 and values.lanes >= FLOAT32_LANES):
        return minimum(abs(values), limit)
    limits, lesser_without_sign = constant(limit, F32, FLOAT32_LANES), constant(0b1010, I32)

    def clamped(part: Value) -> Value:
        operands = (part, limits, lesser_without_sign, part, _EVERY_LANE, _THREAD_ROUNDING)
        return call("llvm.x86.avx512.mask.range.ps.512", part.code.type, *operands)

    return _by_register(clamped, values)


def merge_halves_to_bytes(values: Value, shift: int) -> Value:
    """`low + (high >> shift)` of each lane's signed halves, where the sum fits a byte.

    The bits that are shifted out must be zero.
    """
    if not fills_x86_registers(values):
        return (values + (values >> (16 + shift))).to(I8)
    weights = constant((1 << 16) | (1 << shift), I32, FLOAT32_LANES).view(I16)
    name = "llvm.x86.avx512.pmaddw.d.512" if CPU.has_avx512 else "llvm.x86.avx2.pmadd.wd"
    sums = _by_register(lambda part: call(name, part.code.type, part.view(I16), weights), values)
    return saturate_to_bytes(saturate_to_int16(sums) >> shift, signed=False)


def fills_x86_registers(values: Value) -> bool:
    """Whether x86's own instructions apply: AVX2 is there, and even bytes fill a register."""
    return CPU.has_avx2 and values.lanes == WIDE


def _registers(values: Value) -> list[Value]:
    return values.unordered.split(_REGISTER_BITS // width(values.kind))


def _by_register(instruction: Callable[[Value], Value], values: Value) -> Value:
    return replace(join([instruction(part) for part in _registers(values)]), order=values.order)


def x86_intrinsic(instruction: str) -> str:
    """The name of an instruction that AVX2 and AVX-512 both have, for whole registers."""
    return (
        f"llvm.x86.avx512.{instruction}.512" if CPU.has_avx512 else f"llvm.x86.avx2.{instruction}"
    )


def packed_places(size: int) -> list[int]:
    """Where x86 takes each narrowed lane from: 128 bits of each of two registers in turn."""
    run, register = 128 // size, _REGISTER_BITS // size
    return [
        pair + second + start + place
        for pair in range(0, WIDE, 2 * register)
        for start in range(0, register, run)
        for second in (0, register)
        for place in range(run)
    ]


def _halve(values: Value, kind: Kind, *, signed: bool) -> Value:
    if not fills_x86_registers(values):
        low = -(1 << (width(kind) - 1)) if signed else 0
        return clamp(values, low, low + (1 << width(kind)) - 1).to(kind)
    name = x86_intrinsic(f"pack{'ss' if signed else 'us'}{'dw' if kind == I16 else 'wb'}")
    parts, result = _registers(values), vector(kind, _REGISTER_BITS // width(kind))
    packed = join([call(name, result, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)])
    return replace(packed, order=values.lanes_at(packed_places(width(values.kind))))
