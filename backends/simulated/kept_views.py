"""The memory of earlier launches that a user's kernel still holds a view of."""

import weakref
from collections.abc import Iterator
from typing import NamedTuple

from ...registry import Array

# A kernel that hoards every view must not make each launch slower than the last.
_MOST_WATCHED = 32


class Kept(NamedTuple):
    memory: weakref.ref[Array]
    origin: str


class KeptViews:
    """It watches the oldest and the newest, which are the ones that a kernel is likely to reuse."""

    def __init__(self) -> None:
        self._kept: list[Kept] = []

    def add(self, memory: weakref.ref[Array], origin: str) -> None:
        kept = [each for each in self._kept if each.memory() is not None]
        if len(kept) >= _MOST_WATCHED:
            del kept[_MOST_WATCHED // 2]
        self._kept = [*kept, Kept(memory, origin)]

    def __iter__(self) -> Iterator[tuple[Array, str]]:
        """Each block that is still alive, and the operand that it was made for."""
        for watch, origin in self._kept:
            if (memory := watch()) is not None:
                yield memory, origin
