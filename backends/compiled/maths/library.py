"""Calls into the C library, for the rare cases that vector code does not cover."""

from dataclasses import replace

from ..codegen.control import for_range
from ..codegen.memory import scratch
from ..codegen.values import F64, Value, alike, call


def by_lane(function: str, *arguments: Value) -> Value:
    """Apply a C function of doubles to each lane, and round the results to the lanes' kind."""
    values = alike(*arguments)
    first = values[0]
    buffers = [scratch(F64, first.lanes) for _ in values]
    for buffer, value in zip(buffers, values, strict=True):
        buffer.store(0, value.to(F64).unordered)
    with for_range(0, first.lanes) as lane:
        buffers[0].store(lane, call(function, F64, *(buffer.load(lane) for buffer in buffers)))
    return replace(buffers[0].load(0, first.lanes), order=first.order).to(first.kind)
