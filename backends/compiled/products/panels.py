"""The inner loops of a product: the rows of a matrix times a panel, with the sums in registers."""

from dataclasses import dataclass
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from ....ops.formats import BFLOAT16, FLOAT32
from ....registry import DType
from ..codegen.control import Variable, for_range, if_then
from ..codegen.cpu import CPU
from ..codegen.jit import address_of
from ..codegen.memory import Memory, choose
from ..codegen.values import F32, I32, Index, Value, call, constant, where
from ..loops.tiles import ceiling
from ..maths import multiply_add
from .matrices import Arguments, Matrix, call_routine
from .packing import LANES, packer

Word = TypeVar("Word")

# A tile of sums takes three quarters of the registers.
_VECTORS = 3
_TILE_ROWS = CPU.vector_registers // 4
PANEL_WIDTH = _VECTORS * LANES
# The most rows of a panel, which then stays in the second-level cache.
PANEL_DEPTH = 1024
_STAGING_PITCH = PANEL_DEPTH + LANES
# The float32 elements that `multiply` needs, to convert a tile of 16-bit rows.
STAGING_SIZE = _STAGING_PITCH * LANES


def pairs_up(dtype: DType, depth: int) -> bool:
    """Whether a sum of this length can use the instruction that takes two bfloat16 at a time."""
    return CPU.dots_bfloat16 and dtype == BFLOAT16 and depth % 2 == 0


class Multiplier(NamedTuple, Generic[Word]):
    """How a left side is multiplied. It is integers in a plan, and values in the compiled code."""

    routine: Word
    packer: Word  # the routine that converts a tile, or 0 if that is read in place
    transposes: Word  # whether the packer takes the tile's transpose


def multiplier(dtype: DType, row_stride: int, column_stride: int, paired: bool) -> Multiplier[int]:
    routine, size = _routine(paired), dtype.itemsize
    if dtype == FLOAT32 or (paired and column_stride == size):
        return Multiplier(routine, 0, 0)
    if column_stride == size:
        return Multiplier(routine, packer(dtype, row_stride, column_stride), 0)
    return Multiplier(routine, packer(dtype, column_stride, row_stride, paired=paired), 1)


@cache
def _routine(paired: bool) -> int:
    return address_of(Multiply(paired))


def multiply(
    how: Multiplier[Value],
    left: Matrix,
    panel: Memory,
    width: Value,
    sums: Memory,
    adds: Index,
    staging: Memory,
) -> None:
    """Store `left @ panel` in `sums`, or add it to them if `adds`.

    Both have rows of PANEL_WIDTH, of which `width` columns matter. Whole tiles are written.
    """
    call_routine(how.routine, left, staging, how.packer, how.transposes, panel, width, sums, adds)


@dataclass(frozen=True)
class Multiply:
    """The routine behind `multiply`. A word is a float32, or if `paired`, two bfloat16."""

    paired: bool

    def emit(self, address: Value, _second: Value, _third: Value) -> None:
        arguments = Arguments(address)
        left, staging = arguments.matrix(F32), arguments.memory(F32)
        packer, transposes = arguments.value(), arguments.value().differs(0)
        panel, registers = arguments.memory(F32), ceiling(arguments.value(), LANES)
        sums, adds = arguments.memory(F32), arguments.value().differs(0)
        with for_range(0, left.rows, _TILE_ROWS) as first:
            tile = left.some_rows(first, _TILE_ROWS)
            words = self._as_words(tile, staging, packer, transposes)
            for vectors in range(1, _VECTORS + 1):
                with if_then(registers.equals(vectors)):
                    for (row, column), total in self._tile(words, panel, vectors).items():
                        line = sums.at(first * PANEL_WIDTH)
                        at = row * PANEL_WIDTH + column * LANES
                        line.store(at, where(adds, line.load(at, LANES), 0) + total.get())

    def _as_words(self, tile: Matrix, staging: Memory, packer: Value, transposes: Value) -> Matrix:
        """The tile as words, which are converted into `staging` if they can't be read in place."""
        converts, pitch = packer.differs(0), where(transposes, LANES, _STAGING_PITCH)
        with if_then(converts & transposes):
            call_routine(packer, tile.transposed(), staging, pitch)
        with if_then(converts & ~transposes):
            call_routine(packer, tile, staging, pitch)
        return Matrix(
            choose(converts, staging, tile.memory),
            tile.rows,
            ceiling(tile.columns, 1 + self.paired),
            where(converts, where(transposes, 4, 4 * pitch), tile.row_stride),
            where(
                converts, where(transposes, 4 * pitch, 4), tile.column_stride << int(self.paired)
            ),
        )

    def _tile(self, words: Matrix, panel: Memory, vectors: int) -> dict[tuple[int, int], Variable]:
        places = [(row, column) for row in range(_TILE_ROWS) for column in range(vectors)]
        totals = {place: Variable(constant(0, F32, LANES)) for place in places}
        rows, offset = [words.row(k) for k in range(_TILE_ROWS)], Variable(0)
        with for_range(0, words.columns) as k:
            here, line = offset.get(), panel.at(k * PANEL_WIDTH)
            offset.set(here + words.column_stride)
            # Weights come from memory, so each step asks for a little of the next tile.
            words.memory.after(words.row_stride * (k % _TILE_ROWS + _TILE_ROWS) + here).prefetch(0)
            columns = [line.load(column * LANES, LANES) for column in range(vectors)]
            for row, memory in enumerate(rows):
                factor = memory.after(here).load().repeat(LANES)
                for column, values in enumerate(columns):
                    total = totals[row, column]
                    total.set(self._multiply_add(factor, values, total.get()))
        return totals

    def _multiply_add(self, first: Value, second: Value, total: Value) -> Value:
        if not self.paired:
            return multiply_add(first, second, total)
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        return call(name, total.code.type, total, first.view(I32), second.view(I32))
