"""Copies a tile of any strides into rows of adjacent elements."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..codegen.control import Variable, for_range, if_then, sweep
from ..codegen.memory import CACHE_LINE, Memory, words
from ..codegen.values import I8, Value, constant, integer, join, minimum, where

_VECTOR_BYTES = 32
_VECTORS_AHEAD = 64


class Request(NamedTuple):
    """A tile to gather. Strides and the pitch are in bytes; the last four are bounds."""

    source: Value
    row_stride: Value
    column_stride: Value
    rows: Value
    columns: Value
    window: Value
    pitch: Value
    source_low: Value
    source_high: Value
    window_low: Value
    window_high: Value


@dataclass(frozen=True)
class Gather:
    """The function that serves a Request, for elements of one size."""

    itemsize: int

    def emit(self, address: Value, _second: Value, _third: Value) -> None:
        request = Request(*(words(address).load(index) for index in range(len(Request._fields))))
        kind, size = integer(8 * self.itemsize), self.itemsize
        source = Memory(request.source, kind, (request.source_low, request.source_high))
        window = Memory(request.window, kind, (request.window_low, request.window_high))
        lanes = _VECTOR_BYTES // size
        wide = request.columns >= lanes

        def backwards(row: Memory, at: Value) -> Value:
            return row.load(1 - lanes - at, lanes).pick(reversed(range(lanes)))

        loads: dict[int, Callable[[Memory, Value], Value]] = {
            size: lambda row, at: row.load(at, lanes),
            2 * size: lambda row, at: every_other(row, at, lanes),
            -size: backwards,
        }
        done = Variable(0)
        for stride, load in loads.items():
            with if_then(wide & request.column_stride.equals(stride)):
                _by_rows(request, source, window, lanes, load)
                done.set(1)
        with if_then(done.get().equals(0) & request.column_stride.equals(0)):
            _repeat_along_rows(request, source, window, lanes)
            done.set(1)
        transposed = request.row_stride.equals(size) & wide & (request.rows >= lanes // 2)
        with if_then(done.get().equals(0) & transposed):
            _transpose(request, source, window, lanes)
            done.set(1)
        repeats = request.row_stride.equals(0) & (request.rows > _VECTOR_BYTES)
        with if_then(done.get().equals(0)):
            rows = where(repeats, _VECTOR_BYTES, request.rows)
            _one_by_one(request._replace(rows=rows), source, window)
            # So many rows fill whole registers, and the rest can be copied from them.
            period, copies = rows * request.pitch, window.view(I8)
            with for_range(period, request.rows * request.pitch, _VECTOR_BYTES) as at:
                copies.store(at, copies.load(at - period, _VECTOR_BYTES))


def every_other(row: Memory, at: Value, lanes: int) -> Value:
    if lanes == 1:
        return row.load(2 * at)
    # The second load starts one early, so as to end on an element and not beyond it.
    first, second = row.load(2 * at, lanes), row.load(2 * at + lanes - 1, lanes)
    return first.pick([*range(0, lanes, 2), *range(lanes + 1, 2 * lanes, 2)], second)


def _by_rows(
    request: Request,
    source: Memory,
    window: Memory,
    lanes: int,
    load: Callable[[Memory, Value], Value],
) -> None:
    with for_range(0, request.rows) as row, for_range(0, request.columns, lanes) as column:
        at = minimum(column, request.columns - lanes)
        line = source.after(row * request.row_stride)
        line.after((at + _VECTORS_AHEAD * lanes) * request.column_stride).prefetch(0)
        values = load(line, at)
        window.after(row * request.pitch).store(at, values)


def _repeat_along_rows(request: Request, source: Memory, window: Memory, lanes: int) -> None:
    """What spills past a row is overwritten by the next, or lands in the scratch's padding."""
    with for_range(0, request.rows) as row:
        values = source.after(row * request.row_stride).load().repeat(lanes)
        with for_range(0, request.columns, lanes) as column:
            window.after(row * request.pitch).store(column, values)


def _transpose(request: Request, source: Memory, window: Memory, lanes: int) -> None:
    """Transpose two squares at a time, one in each half of a register, where shuffles are cheap."""
    side = lanes // 2
    with for_range(0, request.columns, lanes) as next_column:
        column = minimum(next_column, request.columns - lanes)
        lines = [source.after((column + k) * request.column_stride) for k in range(lanes)]
        with for_range(0, request.rows, side) as next_row:
            row = minimum(next_row, request.rows - side)
            # The hardware can't foresee so many short streams.
            with if_then((next_row * source.itemsize % CACHE_LINE).equals(0)):
                for line in lines:
                    line.after(lanes * request.column_stride).prefetch(row)
            loaded = [line.load(row, side) for line in lines]
            vectors = [join([loaded[k], loaded[k + side]]) for k in range(side)]
            for _ in range(side.bit_length() - 1):
                pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
                vectors = [mixed for pair in pairs for mixed in _interleave(*pair)]
            for k, values in enumerate(vectors):
                window.after((row + k) * request.pitch).store(column, values)


def _interleave(first: Value, second: Value) -> list[Value]:
    """Alternate the low lanes of each half of two vectors, and then their high lanes."""
    side = first.lanes // 2
    order = [
        half + lane + other
        for half in (0, side)
        for lane in range(side // 2)
        for other in (0, first.lanes)
    ]
    return [first.pick([lane + start for lane in order], second) for start in (0, side // 2)]


def _one_by_one(request: Request, source: Memory, window: Memory) -> None:
    along_rows = (request.columns, request.column_stride, constant(window.itemsize))
    down_columns = (request.rows, request.row_stride, request.pitch)
    # The inner loop should be the long one, or else follow the source's memory.
    swap = (request.columns < 8) | (abs(request.row_stride) * 8 < abs(request.column_stride))
    swap &= request.rows >= 8
    pairs = list(zip(along_rows, down_columns, strict=True))
    inner, inner_from, inner_to = (where(swap, down, along) for along, down in pairs)
    outer, outer_from, outer_to = (where(swap, along, down) for along, down in pairs)
    with for_range(0, outer) as line:
        start, end = source.after(line * outer_from), window.after(line * outer_to)

        def copy(first: Value, count: int) -> None:
            for k in range(count):
                element = start.after((first + k) * inner_from).load()
                end.after((first + k) * inner_to).store(0, element)

        sweep(inner, copy, (4, 1))
