"""One run of a user's kernel, on guarded copies of its operands."""

import weakref
from typing import NamedTuple

import numpy as np

from ...registry import Array, Launch, Operand
from .buffers import UNWRITTEN
from .guards import LONGEST_GUARD, broken_guard, data_of, set_guards
from .kept_views import KeptViews
from .operands import describe, region_of
from .reports import LaunchError

_ALIGNMENT = 64
# The gaps in an output that is a view. A right result is often all ones, so this is not the poison.
_OUTPUT_GAP = 0xA5


class Fills(NamedTuple):
    """The bytes that one run finds in the memory that it should not read.

    `unwritten` is for the bytes of inputs that nothing wrote. None leaves those as they are.
    """

    outputs: int
    kept_views: int
    unwritten: int | None = None


def run_isolated(launch: Launch, fills: Fills, kept: KeptViews) -> list[Array]:
    """Each output's bytes, with a last axis for each element's. Raises if a rule was broken."""
    earlier = list(kept)
    for memory, _ in earlier:
        memory.fill(fills.kept_views)
    results, copies = _run(launch, fills)
    for memory, origin in earlier:
        if not memory.min() == memory.max() == fills.kept_views:
            raise LaunchError(f"the kernel wrote to a view that was kept from {origin}")
    for watch, operand in zip(copies, (*launch.inputs, *launch.outputs), strict=True):
        if watch() is not None:
            kept.add(watch, f"an earlier run of {launch.op}, as its {describe(operand)}")
    return results


def _run(launch: Launch, fills: Fills) -> tuple[list[Array], list[weakref.ref[Array]]]:
    """Once this has returned, a copy is alive only if the kernel has kept a view of it."""
    inputs = [_Copy(operand, fills.outputs) for operand in launch.inputs]
    outputs = [_Copy(operand, _OUTPUT_GAP) for operand in launch.outputs]
    given = [copy.load(fills.unwritten) for copy in inputs]
    for copy in outputs:
        if launch.in_place:
            copy.load(fills.unwritten)
        else:
            copy.bytes[...] = fills.outputs
    launch.fill(*[x.array(False) for x in inputs], *[x.array(True) for x in outputs])
    for copy, values in zip(inputs, given, strict=True):
        if not np.array_equal(copy.bytes, values):
            raise LaunchError(f"the kernel changed its input {describe(copy.operand)}")
    results = [copy.bytes.copy() for copy in outputs]
    for copy in (*inputs, *outputs):
        copy.require_no_overrun()
        copy.memory.fill(fills.kept_views)
    return results, [weakref.ref(copy.memory) for copy in (*inputs, *outputs)]


class _Copy:
    """Room for an operand with its own strides, between guards. Its gaps hold the byte `gap`."""

    def __init__(self, operand: Operand, gap: int) -> None:
        self.operand, self._gap, self._source = operand, gap, region_of(operand)
        span = self._source.span
        size = len(span) + 2 * LONGEST_GUARD
        self.memory = np.empty(size + _ALIGNMENT, np.uint8)
        self._block = self.memory[-self.memory.ctypes.data % _ALIGNMENT :][:size]
        set_guards(self._block, LONGEST_GUARD)
        self._data = data_of(self._block, LONGEST_GUARD)
        self._region = self._source.moved(-span.start)
        self.bytes = self._region.bytes_in(self._data)
        if not operand.spec.contiguous:
            self._data.fill(gap)

    def load(self, unwritten: int | None) -> Array:
        """Copy the operand's bytes in, and return what was copied."""
        buffer = self.operand.buffer
        values = self._source.bytes_in(buffer.data)
        if unwritten is not None:
            is_unwritten = buffer.marks_in(self._source) == UNWRITTEN
            values = np.where(is_unwritten, np.uint8(unwritten), values)
        self.bytes[...] = values
        return values

    def array(self, writable: bool) -> Array:
        _, shape, strides, _ = self._region
        offset = self._region.offset if self._data.size else 0
        array: Array = np.ndarray(shape, self.operand.spec.dtype, self._data, offset, strides)
        array.flags.writeable = writable
        return array

    def require_no_overrun(self) -> None:
        where = broken_guard(self._block, LONGEST_GUARD)
        if where is None and not self.operand.spec.contiguous:
            self.bytes[...] = self._gap
            if not self._data.min() == self._data.max() == self._gap:
                where = "between the elements"
        if where:
            raise LaunchError(f"an overrun: the kernel wrote {where} of {describe(self.operand)}")
