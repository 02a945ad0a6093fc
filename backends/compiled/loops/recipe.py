"""A kernel's arithmetic, and the values that the loop gives to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ....registry import DType
from ..codegen.control import WIDE, Attempt
from ..codegen.cpu import CPU
from ..codegen.values import Value
from ..formats.stored import Stored
from .measures import Measure


@dataclass(frozen=True)
class Blocks:
    """Some blocks, one in each lane. Constants are float64, and `dtypes` is by operand name.

    `allow_shortcut` is told which blocks' factors are ordinary enough for `Elements.shortcut`.
    """

    measured: Callable[[], Stored]
    read: Callable[[str], Stored]
    write: Callable[[str, Value], None]
    allow_shortcut: Callable[[Value], None]
    dtypes: Mapping[str, DType]
    constants: Mapping[str, Value]


@dataclass(frozen=True)
class Elements:
    """Some elements of each source, one in each lane, beside the factors of their blocks."""

    sources: Sequence[Stored]
    factors: Mapping[str, Value]
    ordinary: Value  # whether every block of the tile allows the shortcut
    dtypes: Mapping[str, DType]
    constants: Mapping[str, Value]

    def shortcut(self, quick: Callable[[], Attempt], careful: Callable[[], Value]) -> Value:
        """The quick result where it holds, and else the careful one.

        The quick path is not compiled for short runs, or for CPUs without fused multiply-adds.
        """
        if self.sources[0].bits.lanes < WIDE or not CPU.fuses_multiply_add:
            return careful()
        tried = quick()
        return tried._replace(holds=self.ordinary & tried.holds).or_else(careful)

    def unless_ordinary(self, values: Value, fix: Callable[[Value], Value]) -> Value:
        """`values` where the blocks allow the shortcut, and `fix(values)` elsewhere."""
        return self.shortcut(lambda: Attempt(values, self.ordinary), lambda: fix(values))


@dataclass(frozen=True)
class Recipe:
    """The arithmetic of a kernel. Each set of field values is compiled separately."""

    def measure(self) -> Measure | None:
        """What to take of each block of the first source."""
        return None

    def factors(self, blocks: Blocks) -> Mapping[str, Value]:
        """What `result` needs to know of each block."""
        return {}

    def result(self, elements: Elements) -> Value:
        """The bits of the target's elements. Without a target, this is never asked for."""
        return elements.sources[0].bits
