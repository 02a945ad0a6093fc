"""The measures that a loop can take of a block. An element of zero bits changes none of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add
from typing import TypeAlias

import numpy as np

from ....ops.formats import BFLOAT16, FLOAT16, FLOAT64, bits_dtype
from ....registry import DType
from ..codegen.values import (
    F32,
    F64,
    I32,
    Kind,
    Value,
    intrinsic,
    join,
    maximum,
    pairwise,
    where,
    width,
)
from ..formats.decode import decode
from ..formats.stored import Stored, storage_kind, working_kind

_CHAINS = 4


@dataclass(frozen=True)
class Peak:
    """The largest magnitude. The bits of magnitudes sort as integers, with NaN as the largest."""

    only_finite: bool = False

    def dtype(self, source: DType) -> DType:
        return source

    def kind(self, source: DType) -> Kind:
        return storage_kind(source)

    def total(self, parts: Sequence[Stored]) -> Value:
        """The measure of each lane, over a few vectors."""
        return pairwise(maximum, [self._magnitude(x) for x in parts])

    def _magnitude(self, x: Stored) -> Value:
        magnitude = x.bits & ((1 << (width(x.bits.kind) - 1)) - 1)
        if not self.only_finite:
            return magnitude
        infinity = np.array(np.inf, x.dtype).view(bits_dtype(x.dtype)).item()
        return where(magnitude < infinity, magnitude, 0)

    def combine(self, first: Value, second: Value) -> Value:
        return maximum(first, second)

    def condense(self, x: Stored, lanes: int) -> Value:
        return pairwise(maximum, self._magnitude(x).split(lanes))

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

    def total(self, parts: Sequence[Stored]) -> Value:
        """The sum of each lane, over a few vectors."""
        return self._add([decode(x, self._term_kind(x.dtype)) for x in parts]).to(F64)

    def combine(self, first: Value, second: Value) -> Value:
        return first + second

    def condense(self, x: Stored, lanes: int) -> Value:
        """Add the terms, in any order, into `lanes` partial sums."""
        kind = self._term_kind(x.dtype)
        if x.dtype == BFLOAT16 and x.bits.lanes > lanes:
            pairs = x.bits.view(I32)
            values = join([pairs << 16, pairs & ~0xFFFF]).view(F32).to(kind)
        else:
            values = decode(x, kind)
        return self._add(values.split(lanes)).to(F64)

    def careful(self, source: DType) -> "Sum | None":
        """The measure to take if this one overflows on the way, as 3e38 + 3e38 - 3e38 would."""
        can_overflow = self._term_kind(source) == F32 and source != FLOAT16
        return Sum(widens_first=True) if can_overflow and self.squares is None else None

    def _term_kind(self, source: DType) -> Kind:
        if self.widens_first:
            return F64
        return working_kind(source if self.squares is None else self.squares)

    def _add(self, parts: Sequence[Value]) -> Value:
        """Widening costs more than adding, so up to 32 terms are added in their own kind first.

        That rounds each at most ten times, by 6e-8, which is within the promised 1e-6.
        """
        if self.squares is None:
            return pairwise(add, [x if self.factor == 1 else x * self.factor for x in parts])
        chains = [x * x for x in parts[:_CHAINS]]
        for index, x in enumerate(parts[_CHAINS:]):
            chains[index % _CHAINS] = intrinsic("fmuladd", x, x, chains[index % _CHAINS])
        return pairwise(add, chains)


Measure: TypeAlias = Peak | Sum
