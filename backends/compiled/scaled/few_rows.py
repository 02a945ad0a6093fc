"""The product for a few rows of x. Weights go from memory through registers into the sums."""

from dataclasses import dataclass
from itertools import product
from operator import add

from ..codegen.control import Variable, for_range
from ..codegen.cpu import CPU
from ..codegen.memory import Memory, large_scratch, scratch
from ..codegen.values import F32, Value, constant, join, minimum, pairwise
from ..maths import multiply_add
from ..nests.nest import Nest
from ..nests.spans import Span
from ..products.matrices import Matrix, call_routine
from ..products.packing import LANES
from .codes import HALF_STEP, STEP, Codes
from .frame import frame_of
from .rows import TASK_ROWS, Rows, row_reader

MOST_ROWS = 16
# A tile of sums takes half of the registers. It has this many rows of x, and of weights.
MOST_TILE_ROWS = 4
_TILE_WEIGHTS = CPU.vector_registers // 2 // MOST_TILE_ROWS


@dataclass(frozen=True)
class FewRows:
    """The counter is a task's first row of weights. A tile has `tile_rows` rows of x."""

    codes: Codes
    tile_rows: int

    def emit(self, nest: Nest) -> None:
        frame = frame_of(nest)
        (pack_x,), rows = frame.rest, frame.x.rows
        # The spare half step keeps the rows of x in different sets of the cache.
        pitch = ((frame.x.columns + STEP - 1) & -STEP) + HALF_STEP
        sums = scratch(F32, (MOST_ROWS + MOST_TILE_ROWS) * TASK_ROWS)
        with (
            large_scratch(F32, rows * pitch * 4) as x,
            row_reader(self.codes, frame.blocks) as reader,
        ):
            self._convert(frame.x, pack_x, x, pitch)
            with nest.each_task() as task:
                weights = reader.read(task.counters[0], *frame.weights)
                with (
                    for_range(0, weights.count, self._tile_weights) as column,
                    for_range(0, rows, self.tile_rows) as row,
                ):
                    lines = [minimum(row + k, rows - 1) * pitch for k in range(self.tile_rows)]
                    totals = self._tile([*map(x.at, lines)], weights, column, frame.x.columns)
                    for k, each in enumerate(totals):
                        sums.store((row + k) * TASK_ROWS + column, each * self.codes.unit)
                frame.finish(sums, frame.result, task.counters[0])

    @property
    def _tile_weights(self) -> int:
        return 4 if self.tile_rows <= 2 else _TILE_WEIGHTS

    def _convert(self, source: Matrix, pack: Value, x: Memory, pitch: Value) -> None:
        """Store x as float32, with zeros up to a whole step and lanes in the weights' order."""
        if self.codes.ragged:
            with for_range(1, source.rows + 1) as row:
                x.store(row * pitch - STEP - HALF_STEP, constant(0, F32, STEP))
        call_routine(pack, source, x, pitch)
        if self.codes.order:
            with for_range(0, source.rows * pitch, HALF_STEP) as start:
                x.store(start, x.load(start, HALF_STEP).arranged(self.codes.order).unordered)

    def _tile(self, x: list[Memory], weights: Rows, first: Value, depth: Value) -> list[Value]:
        """For each row of x, its products with a few rows of weights."""
        rows = [weights.row(first + k) for k in range(self._tile_weights)]
        # With one row, it takes fewer products to scale the sum of a step than its weights.
        scales_sums = len(x) == 1 and self.codes.sharing == STEP and not self.codes.uses_table
        # Otherwise two sums take turns, so that no addition waits for the one before.
        chains = 2 if len(x) == 1 and not scales_sums else 1
        places = list(product(range(len(x)), range(len(rows))))
        totals = {
            place: [Variable(constant(0, F32, LANES)) for _ in range(chains)] for place in places
        }
        step_bytes = STEP // self.codes.per_byte
        next_tile = rows[0].codes.after(weights.stride * (2 * len(rows)))

        def include(span: Span) -> None:
            # The rows of a tile are adjacent, so a later tile is asked for from start to end.
            ahead = next_tile.after(span.start * (len(rows) // self.codes.per_byte))
            for offset in range(0, step_bytes * len(rows), 64):
                ahead.prefetch(offset)
            factors = [
                [part for half in (0, HALF_STEP) for part in _registers(line.at(half), span)]
                for line in x
            ]
            for column, row in enumerate(rows):
                decoded = self.codes.weights(row, span, scaled=not scales_sums)
                halves = [each.arranged(self.codes.order) for each in decoded]
                parts = [part for each in halves for part in each.unordered.split(LANES)]
                if scales_sums:
                    total, scale = totals[0, column][0], self.codes.scales(row, span)[0]
                    total.set(multiply_add(_dot(factors[0], parts), scale, total.get()))
                    continue
                for (k, part), line in product(enumerate(parts), range(len(x))):
                    total = totals[line, column][k % chains]
                    total.set(multiply_add(factors[line][k], part, total.get()))

        self.codes.each_step(depth, include)
        sums = [pairwise(add, [each.get() for each in totals[place]]) for place in places]
        return [_lane_sums(sums[k : k + len(rows)]) for k in range(0, len(sums), len(rows))]


def _registers(line: Memory, span: Span) -> list[Value]:
    return [line.load(span.start + k, LANES) for k in range(0, HALF_STEP, LANES)]


def _dot(first: list[Value], second: list[Value]) -> Value:
    total = first[0] * second[0]
    for pair in zip(first[1:], second[1:], strict=True):
        total = multiply_add(*pair, total)
    return total


def _lane_sums(vectors: list[Value]) -> Value:
    """The sum of each vector's lanes."""
    sums = join(vectors)
    while sums.lanes > len(vectors):
        sums = sums.pick(range(0, sums.lanes, 2)) + sums.pick(range(1, sums.lanes, 2))
    return sums
