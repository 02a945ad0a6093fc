"""The check of an index's values. It runs on every call, so a good index passes quickly."""

from functools import partial

import numpy as np

from ...registry import Array
from ..values import Check

# Up to here a Python loop is quicker than two NumPy reductions.
_FEW = 32


class IndexRangeError(ValueError, IndexError):
    """An index lies outside its axis."""


def index_check(size: int, *, from_end: bool = False) -> dict[str, Check]:
    """The checks of an op whose `index` runs along an axis of this size."""
    return {"index": partial(_check, -size if from_end else 0, size)}


def _check(least: int, size: int, index: Array) -> None:
    if index.size == 0:
        return
    if index.size <= _FEW:
        values = index.ravel().tolist()
        low, high = min(values), max(values)
    else:
        low, high = int(index.min()), int(index.max())
    if low < least or high >= size:
        wrong = low if low < least else high
        place = np.argwhere(index == wrong)[0].tolist()
        where = f" at {place}" if index.size > 1 else ""
        raise IndexRangeError(
            f"index holds {wrong}{where}, which is out of range for an axis of size {size}"
        )
