"""What the controls set and a simulated device obeys: the poison, and faults that are due."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

# All ones is NaN in the common float formats, so junk spreads through arithmetic.
poison: ContextVar[int] = ContextVar("opyard poison", default=0xFF)


@dataclass(eq=False)
class Fault:
    """A failure that is due in `countdown` more allocations or launches."""

    kind: Literal["allocation", "launch"]
    countdown: int

    @property
    def fired(self) -> bool:
        """Whether the program got as far as the failure."""
        return self.countdown <= 0
