"""How a back end's arithmetic departs from the reference's."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Numerics:
    """The habits of a kernel's hardware, which checks then hold it to in place of exact results."""

    flushes_subnormals: bool = False
    accumulator: Any = None
    ulps: float | None = None
