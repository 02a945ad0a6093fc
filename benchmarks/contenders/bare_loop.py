"""A loop that only reads a call's inputs and writes its outputs: the limit that memory sets."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from opyard import Spec
from opyard.registry.tensor.allocation import allocator

from ..calls import Array, Call, as_bytes, flat_outputs
from . import CORES, Contender, Spelling
from .ours import public_call

_LINE = 64
# Each array advances in proportion to its size, the largest by this many lines in a step.
_LINES_PER_STEP = 16
_READ, _WRITE, _STREAM = range(3)
_VECTOR = ir.VectorType(ir.IntType(64), _LINE // 8)
FILL = 1
_FILL_WORD = FILL * 0x0101010101010101
_PAST_THE_CACHE_FROM = 2**23


@intrinsic
def _read_line(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # An atomic load cannot be optimised away, and one word brings in the whole line.
        word = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        builder.load_atomic(word, "monotonic", 8)

    return numba.void(numba.int64), emit


def _line_writer(past_the_cache: bool) -> Any:
    @intrinsic
    def write_line(typing: Any, address: Any, word: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            line = ir.Constant(_VECTOR, ir.Undefined)
            for lane in range(_VECTOR.count):
                line = builder.insert_element(line, arguments[1], ir.IntType(32)(lane))
            pointer = builder.inttoptr(arguments[0], _VECTOR.as_pointer())
            store = builder.store(line, pointer, align=_LINE)
            if past_the_cache:
                store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

        return numba.void(numba.int64, numba.int64), emit

    return write_line


_write_line, _stream_line = _line_writer(False), _line_writer(True)


@numba.njit(cache=True, inline="always")
def _move_lines(address: int, end: int, kind: int) -> None:
    while address < end:
        if kind == _READ:
            _read_line(address)
        elif kind == _WRITE:
            _write_line(address, _FILL_WORD)
        else:
            _stream_line(address, _FILL_WORD)
        address += _LINE


@numba.njit(cache=True)
def _move_part(streams: Array, part: int, parts: int, lanes: int) -> None:
    lane_steps = streams[:, 1].max() // (_LINES_PER_STEP * parts * lanes) + 1
    steps = lane_steps * lanes * parts
    # Lines per step, in fixed point, which spares the loop a division.
    rates = ((streams[:, 1] << 32) + steps - 1) // steps
    for offset in range(lane_steps):
        for lane in range(part * lanes, (part + 1) * lanes):
            step = lane * lane_steps + offset
            for index in range(streams.shape[0]):
                start, rate = streams[index, 0], rates[index]
                first, end = step * rate >> 32, (step + 1) * rate >> 32
                _move_lines(start + first * _LINE, start + end * _LINE, streams[index, 2])


@numba.njit(cache=True)
def _streams(arrays: tuple[Array, ...], inputs: int, streaming: bool) -> Array:
    """The first whole line, number of lines and kind of each array. The ends are filled here."""
    streams = np.empty((len(arrays), 3), np.int64)
    for index, array in enumerate(arrays):
        address = numba.int64(array.ctypes.data)
        head = min(-address % _LINE, array.size)
        lines = (array.size - head) // _LINE
        kind = _READ if index < inputs else _STREAM if streaming else _WRITE
        streams[index] = address + head, lines, kind
        if kind != _READ:
            array[:head] = FILL
            array[head + lines * _LINE :] = FILL
    return streams


# The parallel function must be the outermost: a cached caller of one can crash when it is loaded.
@numba.njit(parallel=True, cache=True)
def move(arrays: tuple[Array, ...], inputs: int, threads: int, lanes: int, streaming: bool) -> None:
    """Read the first `inputs` byte arrays and fill the others, all in step.

    Each thread works in `lanes` places at once, which keeps more requests to memory in flight.
    """
    streams = _streams(arrays, inputs, streaming)
    if threads == 1:
        _move_part(streams, 0, 1, lanes)
    else:
        for part in numba.prange(threads):
            _move_part(streams, part, threads, lanes)


def _one_pass(
    inputs: Sequence[Array], allocators: Sequence[Any], threads: int, lanes: int, streaming: bool
) -> Any:
    outputs = [allocate() for allocate in allocators]
    move((*inputs, *outputs), len(inputs), threads, lanes, streaming)
    return outputs


def _passes(call: Call, sizes: list[int]) -> list[tuple[list[Array], list[int]]]:
    """What each pass reads, and the sizes of what it writes."""
    inputs = [as_bytes(tensor.copy()) for tensor in call.tensors]
    if call.op == "clip_by_global_norm":
        scaling = [([x], [x.size]) for x in inputs]
        return [*(([x], []) for x in inputs), *scaling]
    needs_whole_tensor_first = (
        call.op == "clip_by_norm"
        or (call.op == "nvfp4_quant" and len(inputs) == 1)
        or (call.op == "quantize_linear_train" and call.attrs.get("quant_axis") != 0)
    )
    return [(inputs, []), (inputs, sizes)] if needs_whole_tensor_first else [(inputs, sizes)]


def _prepare(passes: list[Any], *manner: Any) -> Callable[[], Any]:
    # Outputs are allocated as opyard's are, so that only the loops differ.
    steps = [
        partial(_one_pass, inputs, [allocator(Spec((n,), np.uint8)) for n in sizes], *manner)
        for inputs, sizes in passes
    ]
    return steps[0] if len(steps) == 1 else lambda: [step() for step in steps]


def _spellings(call: Call) -> Iterator[Spelling]:
    sizes = [np.asarray(output).nbytes for output in flat_outputs(public_call(call)())]
    passes = _passes(call, sizes)
    yield Spelling("threads", partial(_prepare, passes, CORES, 1, False))
    yield Spelling("streaming stores", partial(_prepare, passes, CORES, 1, True))
    if call.tensors[0].nbytes + sum(sizes) < _PAST_THE_CACHE_FROM or len(passes) > 2:
        yield Spelling("one thread", partial(_prepare, passes, 1, 1, False))
    else:
        yield Spelling("4 lanes", partial(_prepare, passes, CORES, 4, False))
        yield Spelling("4 lanes, streaming stores", partial(_prepare, passes, CORES, 4, True))


CONTENDER = Contender(f"Numba {numba.__version__}", _spellings)
