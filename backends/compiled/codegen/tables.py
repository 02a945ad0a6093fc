"""Look-ups in a table that fits in a register."""

from collections.abc import Iterable
from dataclasses import replace

from .control import WIDE
from .packing import fills_avx2
from .values import I8, Value, call, constants, vector


def look_up(table: Iterable[int], index: Value) -> Value:
    """The entry of a table of 16 bytes for each lane, which must be from 0 to 15."""
    entries = list(table)
    if not fills_avx2(index):
        return constants(entries, I8).take(index)
    found = call("llvm.x86.avx2.pshuf.b", vector(I8, WIDE), constants(entries * 2, I8), index)
    return replace(found, order=index.order)
