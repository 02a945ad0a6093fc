"""Attention in one loop, which never holds more than a block of the scores.

A task packs some queries of one head into a panel, and goes through the keys in blocks. Each lane
is a query, so the softmax needs no sums across lanes. When a block brings a larger score, what has
been added up so far is scaled down to match.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....ops.formats import BOOL
from ....registry import DType
from ..codegen.control import Variable, for_range
from ..codegen.memory import Memory, large_scratch
from ..codegen.values import (
    F32,
    F64,
    I32,
    Index,
    Value,
    constant,
    lane_numbers,
    maximum,
    minimum,
    where,
)
from ..maths import exp_of_nonpositive
from ..nests.nest import Nest, Task
from .matrices import Matrix, call_routine, read_matrices
from .packing import LANES, packer, unpacker
from .panels import (
    PANEL_DEPTH,
    PANEL_WIDTH,
    STAGING_SIZE,
    Multiplier,
    multiplier,
    multiply,
    pairs_up,
)

_KEYS_AT_ONCE = 128


class _Scratch(NamedTuple):
    """All but the last have rows of PANEL_WIDTH, with a column for each query."""

    queries: Memory
    scores: Memory
    mask: Memory
    outputs: Memory
    peaks: Memory
    totals: Memory
    staging: Memory


def plan_attention(
    dtypes: Sequence[DType], strides: Sequence[tuple[int, int]], depth: int, causal: bool
) -> tuple["Attention", list[int]]:
    """The body for matrices of these dtypes and strides, and the routines that it calls."""
    (query, key, value, *masks, _), dtype = strides, dtypes[0]
    paired = pairs_up(dtype, depth)
    # Values whose keys are adjacent are read in place, where an odd last key has no partner.
    pairs_weights = paired and value[0] != dtype.itemsize
    routines = [
        packer(dtype, *query[::-1], paired=paired),
        packer(dtypes[3], *masks[0][::-1]) if masks else 0,
        unpacker(dtype, by_columns=True),
        *multiplier(dtype, *key, paired),
        *multiplier(dtype, *value[::-1], pairs_weights),
    ]
    masks_by_bool = dtypes[3] == BOOL if masks else None
    return Attention(masks_by_bool, causal, paired, pairs_weights), routines


@dataclass(frozen=True)
class Attention:
    """The arrays are the query, the key, the value, any mask, and the result.

    The parameters are the scale, the numbers of queries and keys, the lengths of a key and of a
    value, two strides for each array, and the routines. The counter is a task's first query.
    """

    masks_by_bool: bool | None  # None without a mask
    causal: bool
    paired: bool
    pairs_weights: bool

    def emit(self, nest: Nest) -> None:
        scale, _, keys, depth, width, *rest = nest.parameters
        pack_query, pack_mask, unpack, *rest = rest[2 * len(nest.arrays) :]
        by_key, by_value = Multiplier(*rest[:3]), Multiplier(*rest[3:])
        block_height = _KEYS_AT_ONCE + LANES
        heights: list[Index] = [depth + LANES, block_height, block_height, width + LANES, 1, 1]
        starts = [constant(0)]
        for height in heights:
            starts.append(starts[-1] + height * PANEL_WIDTH)
        with large_scratch(F32, (starts[-1] + STAGING_SIZE) * 4) as space, nest.each_task() as task:
            query, key, value, *others = operands(nest, task)
            (first,), scratch = task.counters, _Scratch(*map(space.at, starts))
            query, *masks, result = (
                each.some_rows(first, PANEL_WIDTH).transposed() for each in (query, *others)
            )
            count = query.columns
            call_routine(pack_query, query, scratch.queries, PANEL_WIDTH)
            _clear(scratch, width)
            seen = minimum(keys, first + count) if self.causal else keys
            with for_range(0, seen, _KEYS_AT_ONCE) as start:
                block = minimum(seen - start, _KEYS_AT_ONCE)
                self._score(by_key, key.some_rows(start, block), count, scratch)
                for mask in masks:
                    call_routine(pack_mask, mask.some_rows(start, block), scratch.mask, PANEL_WIDTH)
                with for_range(0, count, LANES) as column:
                    lanes = _Scratch(*(each.at(column) for each in scratch))
                    peak = self._mask(lanes, block, scale.view(F64).to(F32), first + column - start)
                    _weigh(lanes, block, peak, width, self.pairs_weights)
                values = value.some_rows(start, block).transposed()
                multiply(
                    by_value, values, scratch.scores, count, scratch.outputs, 1, scratch.staging
                )
            with for_range(0, count, LANES) as column:
                factors = finishing_factor(scratch.totals.load(column, LANES), keys, bool(masks))
                _scale_rows(scratch.outputs.at(column), width, factors)
            call_routine(unpack, result, scratch.outputs, PANEL_WIDTH)

    def _score(self, how: Multiplier[Value], key: Matrix, count: Value, scratch: _Scratch) -> None:
        with for_range(0, maximum(key.columns, 1), PANEL_DEPTH) as start:
            part = key.some_columns(start, PANEL_DEPTH)
            panel = scratch.queries.at((start >> int(self.paired)) * PANEL_WIDTH)
            multiply(how, part, panel, count, scratch.scores, start, scratch.staging)

    def _mask(self, lanes: _Scratch, keys: Value, scale: Value, first_query: Value) -> Value:
        """Scale and mask the scores, and give the largest so far. Queries count from the block."""
        peak = Variable(lanes.peaks.load(0, LANES))
        lead = minimum(first_query, _KEYS_AT_ONCE).to(I32) + lane_numbers(I32, LANES)
        with for_range(0, keys) as key:
            scores = lanes.scores.load(key * PANEL_WIDTH, LANES) * scale
            if self.masks_by_bool is not None:
                mask = lanes.mask.load(key * PANEL_WIDTH, LANES)
                scores = masked(scores, mask, self.masks_by_bool)
            if self.causal:
                scores = where(lead < key.to(I32), -math.inf, scores)
            lanes.scores.store(key * PANEL_WIDTH, scores)
            peak.set(maximum(scores, peak.get()))
        return peak.get()


def operands(nest: Nest, task: Task) -> list[Matrix]:
    _, queries, keys, depth, width, *strides = nest.parameters
    shapes = [(queries, depth), (keys, depth), (keys, width), (queries, keys)]
    shapes[len(task.arrays) - 1 :] = [(queries, width)]
    return read_matrices(task.arrays, shapes, strides)


def masked(scores: Value, addends: Value, by_bool: bool) -> Value:
    """A bool mask hides even a score that is NaN."""
    return where(addends < 0, addends, scores) if by_bool else scores + addends


def origin_for(peak: Value) -> Value:
    """What to subtract from the scores, so that hidden keys weigh 0 even if all are hidden."""
    return where(peak > -math.inf, peak, 0)


def finishing_factor(total: Value, keys: Value, has_mask: bool) -> Value:
    """The reciprocal of the weights' sum, or 0 for a query that is shown no key."""
    return where(total.equals(0) if has_mask else keys.equals(0), 0, 1 / total)


def _clear(scratch: _Scratch, width: Value) -> None:
    zeros = constant(0, F32, PANEL_WIDTH)
    scratch.peaks.store(0, zeros - math.inf)
    scratch.totals.store(0, zeros)
    with for_range(0, width) as row:
        scratch.outputs.store(row * PANEL_WIDTH, zeros)


def _weigh(lanes: _Scratch, keys: Value, peak: Value, width: Value, paired: bool) -> None:
    """Turn the scores into a panel of weights, and bring the earlier sums to their scale."""
    origin = origin_for(peak)
    shrink = exp_of_nonpositive(lanes.peaks.load(0, LANES) - origin)
    lanes.peaks.store(0, peak)
    _scale_rows(lanes.outputs, width, shrink)
    total = Variable(constant(0, F32, LANES))
    lanes.scores.store(keys * PANEL_WIDTH, constant(-math.inf, F32, LANES))
    with for_range(0, keys, 2) as key:
        rows = [lanes.scores.at((key + k) * PANEL_WIDTH) for k in (0, 1)]
        first, second = (exp_of_nonpositive(row.load(0, LANES) - origin) for row in rows)
        total.set(total.get() + (first + second))
        if paired:
            # Weights lie from 0 to 1, so adding half a step rounds them. A NaN spoils the total.
            low, high = (weights.bits + 0x8000 for weights in (first, second))
            lanes.scores.store((key >> 1) * PANEL_WIDTH, ((low >> 16) | (high & ~0xFFFF)).view(F32))
        else:
            rows[0].store(0, first)
            rows[1].store(0, second)
    lanes.totals.store(0, lanes.totals.load(0, LANES) * shrink + total.get())


def _scale_rows(rows: Memory, count: Value, factors: Value) -> None:
    with for_range(0, count) as row:
        rows.store(row * PANEL_WIDTH, rows.load(row * PANEL_WIDTH, LANES) * factors)
