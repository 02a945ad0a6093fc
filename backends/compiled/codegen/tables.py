"""Look-ups in a table that fits in a register."""

from collections.abc import Iterable
from dataclasses import replace

from .control import WIDE
from .cpu import CPU
from .packing import x86_intrinsic
from .values import I8, Value, call, constant, constants, join, vector, where


def look_up(table: Iterable[int], index: Value) -> Value:
    """The entry of a table of 16 bytes for each lane, which must be from 0 to 15."""
    entries = list(table)
    if index.lanes < WIDE:
        return look_up(entries, index.repeat(WIDE)).pick(range(0, WIDE, WIDE // index.lanes))
    if CPU.has_avx2:
        copies = constants(entries * (WIDE // len(entries)), I8)
        found = call(x86_intrinsic("pshuf.b"), vector(I8, WIDE), copies, index)
    elif CPU.arm:
        name, register = "llvm.aarch64.neon.tbl1.v16i8", constants(entries, I8)
        parts = index.unordered.split(len(entries))
        found = join([call(name, register.code.type, register, part) for part in parts])
    else:
        found = _by_choices(entries, index.unordered).repeat(WIDE)
    return replace(found, order=index.order)


def _by_choices(entries: list[int], index: Value) -> Value:
    if len(set(entries)) == 1:
        return constant(entries[0], I8)
    half = len(entries) // 2
    first, second = _by_choices(entries[:half], index), _by_choices(entries[half:], index)
    return where((index & half).equals(0), first, second)
