"""The product for many rows of x. A part of a task's weights at a time is decoded into a panel."""

from dataclasses import dataclass

from ..codegen.control import for_range
from ..codegen.memory import Memory, large_scratch, scratch
from ..codegen.values import F32, I16, Value, join, minimum, where, word
from ..maths import multiply_add
from ..nests.nest import Nest
from ..nests.spans import Cursor, Span
from ..products.blocked import MOST_TASK_ROWS
from ..products.matrices import Matrix, call_routine
from ..products.packing import LANES
from ..products.panels import PANEL_DEPTH, STAGING_SIZE, Multiplier, multiply
from .codes import HALF_STEP, STEP, Codes, Row
from .frame import frame_of
from .rows import TASK_ROWS, Blocks, Rows, row_reader

_PANEL_SIZE = (PANEL_DEPTH + LANES) * TASK_ROWS
_SUMS_SIZE = (MOST_TASK_ROWS + LANES) * TASK_ROWS
_PITCH = PANEL_DEPTH + LANES
# So many rows of x are multiplied before their sums are scaled, which keeps those in the cache.
_ROWS_AT_ONCE = 32


@dataclass(frozen=True)
class ManyRows:
    """The counters are a task's first row of x and of weights.

    If `paired`, the panel holds bfloat16. Weights are never rounded to that: unless they are
    exact in it, it holds the codes, and `scales_sums` applies each block's scale to its sums.
    """

    codes: Codes
    paired: bool
    scales_sums: bool

    def emit(self, nest: Nest) -> None:
        frame = frame_of(nest)
        task_rows, pack, *how = frame.rest
        multiplier, most_terms = Multiplier(*how), PANEL_DEPTH << self.paired
        with (
            large_scratch(F32, word(4 * (_PANEL_SIZE + _SUMS_SIZE + STAGING_SIZE))) as panel,
            row_reader(self.codes, frame.blocks) as reader,
            nest.each_task() as task,
        ):
            sums, staging = panel.at(_PANEL_SIZE), panel.at(_PANEL_SIZE + _SUMS_SIZE)
            first_row, first_weight = task.counters
            weights = reader.read(first_weight, *frame.weights)
            with for_range(0, frame.x.columns, most_terms) as start:
                x = frame.x.some_rows(first_row, task_rows).some_columns(start, most_terms)
                self._fill(panel, weights, start, x.columns, pack, staging)
                if self.scales_sums:
                    _multiply_by_blocks(multiplier, x, panel, weights, start, sums, staging)
                else:
                    multiply(multiplier, x, panel, weights.count, sums, start, staging)
            frame.finish(sums, frame.result.some_rows(first_row, task_rows), first_weight)

    def _fill(
        self, panel: Memory, weights: Rows, start: Value, terms: Value, pack: Value, staging: Memory
    ) -> None:
        """Decode as many rows as a register has lanes, and then transpose them into the panel."""
        with for_range(0, weights.count, LANES) as first:
            with for_range(0, LANES) as line:
                row = weights.row(first + line)
                self._decode(row, weights.stride, start, terms, staging.at(line * _PITCH))
            words = terms >> int(self.paired)
            lines = Matrix(staging, word(LANES), words, word(4 * _PITCH), word(4))
            call_routine(pack, lines.transposed(), panel.at(first), TASK_ROWS)

    def _decode(self, row: Row, stride: Value, start: Value, terms: Value, line: Memory) -> None:
        def store(span: Span) -> None:
            place = Span(start + span.start, STEP, span.count)
            row.codes.after(2 * stride).prefetch(self.codes.byte_offset(word(place.start)))
            halves = self.codes.values(row, place, scaled=not self.scales_sums)
            if self.paired:
                line.view(I16).store(span.start, _upper_halves(halves))
            else:
                line.store(span.start, join(halves))

        self.codes.each_step(terms, store)


def _upper_halves(halves: list[Value]) -> Value:
    """A step as bfloat16, with a single shuffle."""
    order = halves[0].order or range(HALF_STEP)
    places = [2 * (half + order.index(lane)) + 1 for half in (0, HALF_STEP) for lane in range(16)]
    first, second = (each.unordered.view(I16) for each in halves)
    return first.pick(places, second)


def _multiply_by_blocks(
    how: Multiplier[Value],
    x: Matrix,
    panel: Memory,
    weights: Rows,
    start: Value,
    sums: Memory,
    staging: Memory,
) -> None:
    """Add `x @ panel` to the sums, with each block's part times its scales."""
    size = 1 << minimum(weights.shift, (2 * PANEL_DEPTH).bit_length() - 1)
    scales, parts = staging, scratch(F32, _ROWS_AT_ONCE * TASK_ROWS)
    with for_range(0, TASK_ROWS) as column:
        own = weights.row(column).scales
        with for_range(0, x.columns, size) as term:
            scales.store(
                term // size * TASK_ROWS + column, own.load((start + term) >> weights.shift)
            )
    with for_range(0, x.rows, _ROWS_AT_ONCE) as first, for_range(0, x.columns, size) as term:
        left = x.some_rows(first, _ROWS_AT_ONCE).some_columns(term, size)
        multiply(how, left, panel.at((term >> 1) * TASK_ROWS), weights.count, parts, 0, staging)
        starts = range(0, TASK_ROWS, LANES)
        factors = [scales.load(term // size * TASK_ROWS + at, LANES) for at in starts]
        with for_range(0, left.rows) as row:
            line, part = sums.at((first + row) * TASK_ROWS), parts.at(row * TASK_ROWS)
            for at, factor in zip(starts, factors, strict=True):
                before = where((start + term).differs(0), line.load(at, LANES), 0)
                line.store(at, multiply_add(part.load(at, LANES), factor, before))


@dataclass(frozen=True)
class Dequantize:
    """Decodes the codes of x into float32. The counter is a task's first row."""

    codes: Codes

    def emit(self, nest: Nest) -> None:
        blocks, (x, scales, result) = Blocks(*nest.parameters), nest.arrays
        with row_reader(self.codes, blocks) as reader, nest.each_task() as task:
            rows = reader.read(task.counters[0], x, scales, scales)
            with for_range(0, rows.count) as index:
                line = Cursor(result.view(F32).at((task.counters[0] + index) * blocks.columns))
                row = rows.row(index)
                self.codes.each_step(
                    blocks.columns,
                    lambda span: span.store(line, join(self.codes.values(row, span))),
                )
