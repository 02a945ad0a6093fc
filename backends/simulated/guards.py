"""Blocks of host memory with guard bytes on each side, which show a kernel's overrun."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ...registry import Array, Spec
from ...registry.tensor.allocation import allocator

# A bytearray if it is small, since one is quicker to make, and otherwise an array of uint8.
Block: TypeAlias = Any

BUFFER_GUARD = 256
LONGEST_GUARD = 4096
# No two neighbours are equal, so an overrun that writes any constant shows.
_PATTERN = bytes((position * 167 + 91) % 251 for position in range(LONGEST_GUARD))
_SHORT = _PATTERN[:BUFFER_GUARD]
# Poisoning more would take as long as the host's kernel does, and it is tails that go unwritten.
_POISONED_TAIL = 1 << 16


def new_block(nbytes: int, poison: int) -> Block:
    """A buffer's memory. Only its last 64 KiB hold the poison."""
    if nbytes < _POISONED_TAIL:
        return bytearray(_small_block(nbytes, poison))
    block = _allocator(nbytes)()
    set_guards(block, BUFFER_GUARD)
    poison_tail(block, poison)
    return block


@lru_cache(maxsize=64)
def _small_block(nbytes: int, poison: int) -> bytes:
    return _SHORT + bytes([poison]) * nbytes + _SHORT


@lru_cache(maxsize=64)
def _allocator(nbytes: int) -> Any:
    return allocator(Spec((nbytes + 2 * BUFFER_GUARD,), np.uint8))


def data_of(block: Block, guard: int = BUFFER_GUARD) -> Array:
    """The bytes between the guards."""
    return np.ndarray(len(block) - 2 * guard, np.uint8, block, guard)


def poison_tail(block: Block, poison: int) -> None:
    data_of(block)[-_POISONED_TAIL:].fill(poison)


def set_guards(block: Block, guard: int) -> None:
    memory = memoryview(block)
    memory[:guard] = memory[-guard:] = _PATTERN[:guard]


def broken_guard(block: Block, guard: int = BUFFER_GUARD) -> str | None:
    """Where a guard was written, if one was."""
    if type(block) is bytearray and block.startswith(_SHORT) and block.endswith(_SHORT):
        return None
    if not _PATTERN.startswith(block[-guard:]):
        return "past the end"
    return None if _PATTERN.startswith(block[:guard]) else "before the start"
