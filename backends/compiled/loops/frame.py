"""The words that pass from a plan to the compiled loop, and the operands as that loop sees them.

The words are a `Tiling`, an `Access` for each operand, and the bits of each float64 constant.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from ....registry import DType
from ..codegen.function import in_prologue
from ..codegen.memory import Memory, words
from ..codegen.pool import Header
from ..codegen.values import F64, Value
from ..formats.stored import storage_kind
from .operands import Part, Role
from .tiling import Tiling


class Access(NamedTuple):
    """How to reach an operand. Every field but `gather` counts bytes."""

    batch_stride: Value
    row_stride: Value
    column_stride: Value
    low: Value  # the array's extent, for bounds checks
    high: Value
    gather: Value  # the function that fills its window; 0 if it is read in place
    window_size: Value
    window_pitch: Value
    ahead: Value  # how far to prefetch


@dataclass(frozen=True)
class BoundOperand:
    """An operand in the compiled code."""

    part: Part
    memory: Memory
    access: Access

    def corner(self, batch: Value, row: Value, column: Value) -> Memory:
        steps = zip((batch, row, column), self.access[:3], strict=True)
        first, second, third = (index * stride for index, stride in steps)
        return self.memory.after(first + second + third)


@dataclass(frozen=True)
class Frame:
    tiling: Tiling[Value]
    operands: Mapping[str, BoundOperand]
    constants: Mapping[str, Value]

    @property
    def dtypes(self) -> dict[str, DType]:
        return {name: operand.part.dtype for name, operand in self.operands.items()}

    def with_role(self, *roles: Role) -> list[BoundOperand]:
        return [operand for operand in self.operands.values() if operand.part.role in roles]


def read_frame(job: Value, parts: Sequence[Part], constants: Sequence[str]) -> Frame:
    with in_prologue():
        launch = words(words(job).load(0))
        unread: Iterator[Value] = (launch.load(index) for index in count(len(Header)))
        tiling = Tiling(*(next(unread) for _ in Tiling._fields))
        operands = {}
        for position, part in enumerate(parts, start=1):
            access = Access(*(next(unread) for _ in Access._fields))
            data = words(job).load(position)
            memory = Memory(data, storage_kind(part.dtype), (data + access.low, data + access.high))
            operands[part.name] = BoundOperand(part, memory, access)
        return Frame(tiling, operands, {name: next(unread).view(F64) for name in constants})
