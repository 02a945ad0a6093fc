"""What can be taken of a block. For each, zero bits change nothing."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ....ops.formats import BFLOAT16, FLOAT16, FLOAT64, bits_dtype
from ....registry import DType
from ..codegen.values import F32, F64, I32, Kind, Value, join, maximum, pairwise, where, width
from ..formats.decode import decode
from ..formats.stored import Stored, storage_kind, working_kind


@dataclass(frozen=True)
class Peak:
    """The largest magnitude. Read as integers, magnitudes sort as they should, with NaN last."""

    only_finite: bool = False

    def dtype(self, source: DType) -> DType:
        return source

    def kind(self, source: DType) -> Kind:
        return storage_kind(source)

    def terms(self, x: Stored) -> Value:
        magnitude = x.bits & ((1 << (width(x.bits.kind) - 1)) - 1)
        if not self.only_finite:
            return magnitude
        infinity = np.array(np.inf, x.dtype).view(bits_dtype(x.dtype)).item()
        return where(magnitude < infinity, magnitude, 0)

    def combine(self, first: Value, second: Value) -> Value:
        return maximum(first, second)

    def condense(self, x: Stored, lanes: int) -> Value:
        return pairwise(self.combine, self.terms(x).split(lanes))

    def careful(self, source: DType) -> None:
        return None


@dataclass(frozen=True)
class Sum:
    """The sum in float64, of the elements times `factor`, or of their squares in that dtype."""

    squares: DType | None = None
    factor: float = 1.0
    widens_first: bool = False

    def dtype(self, source: DType) -> DType:
        return FLOAT64

    def kind(self, source: DType) -> Kind:
        return F64

    def terms(self, x: Stored) -> Value:
        return self._term(decode(x, self._term_kind(x.dtype))).to(F64)

    def combine(self, first: Value, second: Value) -> Value:
        return first + second

    def condense(self, x: Stored, lanes: int) -> Value:
        """The terms, in any order, as `lanes` partial sums.

        Widening costs more than adding, so a few terms are added in float32 first. That rounds
        each at most four times, which is well within the promised error.
        """
        kind = self._term_kind(x.dtype)
        if x.dtype == BFLOAT16 and x.bits.lanes > lanes:
            pairs = x.bits.view(I32)
            values = join([pairs << 16, pairs & ~0xFFFF]).view(F32).to(kind)
        else:
            values = decode(x, kind)
        return pairwise(self.combine, self._term(values).split(lanes)).to(F64)

    def careful(self, source: DType) -> "Sum | None":
        """The measure to take again if this one is not finite: 3e38 + 3e38 - 3e38 is."""
        can_overflow = self._term_kind(source) == F32 and source != FLOAT16
        return Sum(widens_first=True) if can_overflow and self.squares is None else None

    def _term_kind(self, source: DType) -> Kind:
        if self.widens_first:
            return F64
        return working_kind(source if self.squares is None else self.squares)

    def _term(self, values: Value) -> Value:
        if self.squares is not None:
            return values * values
        return values if self.factor == 1 else values * self.factor


Measure: TypeAlias = Peak | Sum
