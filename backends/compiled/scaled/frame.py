"""What the loops for few rows of x and for many have in common: operands, and the last steps."""

from dataclasses import dataclass
from typing import Generic, NamedTuple

from ..codegen.control import for_range, if_then
from ..codegen.memory import Memory, scratch
from ..codegen.values import F32, Value, constant, word
from ..maths import multiply_add
from ..nests.nest import Nest
from ..products.matrices import Matrix, call_routine
from ..products.packing import LANES
from .rows import TASK_ROWS, Blocks, Word


class Sides(NamedTuple, Generic[Word]):
    """x and the result. It is integers in a plan, and values in the compiled code."""

    rows: Word
    x_size: Word  # the bytes of an element
    result_size: Word
    pack_bias: Word  # the routine that converts the bias to float32, or 0 if there is none
    unpack: Word  # the routine that rounds sums into the result


@dataclass(frozen=True)
class Frame:
    """A product's parameters and arrays, which are all contiguous. `rest` is the loop's own."""

    blocks: Blocks[Value]
    sides: Sides[Value]
    rest: list[Value]
    x: Matrix
    weights: list[Memory]  # the codes, the scales and the zero points
    tensor_scale: Memory
    bias: Memory
    result: Matrix

    def finish(self, sums: Memory, result: Matrix, first: Value) -> None:
        """Scale rows of TASK_ROWS sums, add the bias, and store them from column `first` on."""
        result = result.some_columns(first, TASK_ROWS)
        size, addends = self.sides.result_size, scratch(F32, TASK_ROWS)
        addends.store(0, constant(0, F32, TASK_ROWS))
        with if_then(self.sides.pack_bias.differs(0)):
            bias = Matrix(self.bias.after(first * size), word(1), result.columns, word(0), size)
            call_routine(self.sides.pack_bias, bias, addends, 0)
        factor = self.tensor_scale.view(F32).load()
        with for_range(0, result.rows) as row, for_range(0, result.columns, LANES) as column:
            line = sums.at(row * TASK_ROWS + column)
            line.store(0, multiply_add(line.load(0, LANES), factor, addends.load(column, LANES)))
        call_routine(self.sides.unpack, result, sums, TASK_ROWS)


def frame_of(nest: Nest) -> Frame:
    values = iter(nest.parameters)
    blocks = Blocks(*[next(values) for _ in Blocks._fields])
    sides = Sides(*[next(values) for _ in Sides._fields])
    x, w, scales, tensor_scale, zero_points, bias, result = nest.arrays

    def matrix(memory: Memory, columns: Value, size: Value) -> Matrix:
        return Matrix(memory, sides.rows, columns, columns * size, size)

    return Frame(
        blocks,
        sides,
        list(values),
        matrix(x, blocks.columns, sides.x_size),
        [w, scales, zero_points],
        tensor_scale,
        bias,
        matrix(result, blocks.rows, sides.result_size),
    )
