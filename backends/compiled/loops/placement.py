"""An operand on the grid's three axes."""

import math
from dataclasses import dataclass

from ....ops.layout import Shape
from .operands import Part, Role

# Shorter runs than this spend too much of their time in their tails.
SHORT_RUN = 64
# Rare layouts get code of their own only in a job of this many elements.
WORTH_COMPILING_FOR = 1 << 14


@dataclass(frozen=True)
class Placed:
    """An operand with its strides in bytes along batches, rows and columns, or their blocks."""

    part: Part
    shape: Shape
    strides: Shape

    @property
    def itemsize(self) -> int:
        return self.part.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of its distinct elements."""
        sizes = (size for size, stride in zip(self.shape, self.strides, strict=True) if stride)
        return self.itemsize * math.prod(sizes)

    @property
    def transposed(self) -> bool:
        return 0 < abs(self.strides[1]) < abs(self.strides[2])

    @property
    def rows_adjoin(self) -> bool:
        return self.shape[1] == 1 or self.strides[1] == self.shape[2] * self.strides[2]

    @property
    def needs_window(self) -> bool:
        """Whether each tile of this source is first gathered into scratch."""
        if self.part.role is not Role.SOURCE or self.part.sparse:
            return False
        # A row that is broadcast is gathered only once, so that pays for longer ones too.
        short = SHORT_RUN * (4 if self.strides[1] == 0 else 1)
        return self.strides[2] != self.itemsize or (self.shape[2] < short and not self.rows_adjoin)
