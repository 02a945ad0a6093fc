"""Rows: the cases at each of their shapes, or at fresh ones."""

import math
import random
from typing import NamedTuple

from .calls import Shape
from .cases import CASES, Case
from .goals import SMALL_CALL, SMALL_CALL_SIZE


class Row(NamedTuple):
    case: Case
    shape: Shape

    @property
    def name(self) -> str:
        return f"{self.case.op}: {self.case.label} [{'x'.join(map(str, self.shape))}]"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bound(self) -> str:
        return SMALL_CALL if self.size <= SMALL_CALL_SIZE else self.case.bound


def all_rows(seed: int | None = None) -> list[Row]:
    """With a seed, every shape is redrawn near the listed one, as a check on over-tuning."""
    rows = [Row(case, shape) for case in CASES for shape in case.shapes]
    if seed is None:
        return rows
    chance = random.Random(seed)
    return [Row(case, tuple(_redraw(n, chance) for n in shape)) for case, shape in rows]


def _redraw(length: int, chance: random.Random) -> int:
    """Short axes are the point of their rows, so they stay. The rest stay even, for packing."""
    if length < 128:
        return length
    unit = chance.choice((2, 16, 64))
    return round(length * 2 ** chance.uniform(-0.5, 0.5) / unit) * unit
