"""How a back end's arithmetic departs from the reference's."""

import math
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import as_dtype, dtype_name

IEEE_FLOATS = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True, repr=False)
class Numerics:
    """The habits of a kernel's hardware, which checks then hold it to in place of exact results.

    Attributes:
        flushes_subnormals: It may read a subnormal number as zero, and give zero in place of one.
        accumulator: The float dtype in which it adds up a sum, in any order.
        ulps: How far its float results may be from the reference's, in units in the last place.
            For a whole back end, this holds only for the ops that are inexact anyway.
    """

    flushes_subnormals: bool = False
    accumulator: Any = None
    ulps: float | None = None

    def __post_init__(self) -> None:
        if type(self.flushes_subnormals) is not bool:
            raise TypeError(f"flushes_subnormals must be a bool, not {self.flushes_subnormals!r}")
        if self.accumulator is not None:
            object.__setattr__(self, "accumulator", as_dtype(self.accumulator))
            if (name := dtype_name(self.accumulator)) not in IEEE_FLOATS:
                raise ValueError(f"accumulator must be one of {', '.join(IEEE_FLOATS)}, not {name}")
        if self.ulps is not None:
            if type(self.ulps) not in (int, float):
                raise TypeError(f"ulps must be a number, not {self.ulps!r}")
            if not 0 <= self.ulps < math.inf:
                raise ValueError(f"ulps must be finite and not negative, not {self.ulps}")

    def __repr__(self) -> str:
        fields = {
            "flushes_subnormals": self.flushes_subnormals or None,
            "accumulator": None if self.accumulator is None else dtype_name(self.accumulator),
            "ulps": self.ulps,
        }
        given = (f"{name}={value!r}" for name, value in fields.items() if value is not None)
        return f"Numerics({', '.join(given)})"

    def __str__(self) -> str:
        habits = ["flushes subnormals"] if self.flushes_subnormals else []
        if self.accumulator is not None:
            habits.append(f"accumulates in {dtype_name(self.accumulator)}")
        if self.ulps is not None:
            habits.append(f"is within {self.ulps:g} ULPs")
        return ", ".join(habits) or "exact"
