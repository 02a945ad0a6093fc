"""Loads and stores. None assumes alignment, and all are checked under NUMBA_BOUNDSCHECK."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir

from .control import WIDE, Variable, if_then
from .cpu import CPU
from .function import builder, in_prologue
from .values import (
    I1,
    I8,
    I32,
    I64,
    REGISTER_BYTES,
    VOID,
    Index,
    Kind,
    Value,
    call,
    constant,
    integer,
    lane_numbers,
    minimum,
    type_suffix,
    vector,
    where,
    width,
    word,
)

# Scratch may be written this far past its last element, so that its loops need no tails.
_SCRATCH_PADDING = WIDE
CACHE_LINE = 64
CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "").strip() not in ("", "0")


@dataclass(frozen=True)
class Memory:
    """Elements of one kind from an address on. `bounds` are the addresses that are allowed."""

    address: Value
    kind: Kind
    bounds: tuple[Value, Value]
    checked: bool = True

    @property
    def itemsize(self) -> int:
        return width(self.kind) // 8

    def at(self, index: Index) -> "Memory":
        return self.after(word(index) * self.itemsize)

    def after(self, offset_in_bytes: Index) -> "Memory":
        return Memory(self.address + offset_in_bytes, self.kind, self.bounds, self.checked)

    def view(self, kind: Kind) -> "Memory":
        return replace(self, kind=kind)

    def load(self, index: Index = 0, lanes: int = 1) -> Value:
        return Value(builder().load(self._checked_pointer(index, lanes), align=1))

    def store(self, index: Index, value: Index) -> None:
        stored = word(value).arranged(None)
        builder().store(stored.code, self._checked_pointer(index, stored.lanes), align=1)

    def load_first(
        self, index: Index, lanes: int, count: Value | None, fill: int | None = None
    ) -> Value:
        """Load no more than `count` elements, which is at least 1; or all, if it is None.

        The other lanes hold `fill`. By default they repeat the first element, so that arithmetic
        meets no number that is not in the data. AVX-512 has masks for lanes of any width, and
        AVX2 for those of 32 and 64 bits. Without them, this is slow.
        """
        if count is None:
            return self.load(index, lanes)
        rest = self.load(index).repeat(lanes) if fill is None else constant(fill, self.kind, lanes)
        pointer = Value(self._checked_pointer(index, lanes, count))
        name = f"llvm.masked.load.{type_suffix(rest)}.p0"
        return call(name, rest.code.type, pointer, constant(1, I32), _mask(lanes, count), rest)

    def store_first(self, index: Index, value: Value, count: Value | None) -> None:
        """Store no more than `count` lanes; or all, if it is None."""
        if count is None:
            self.store(index, value)
            return
        pointer = Value(self._checked_pointer(index, value.lanes, count))
        name, mask = f"llvm.masked.store.{type_suffix(value)}.p0", _mask(value.lanes, count)
        call(name, VOID, value.arranged(None), pointer, constant(1, I32), mask)

    def store_or_stream(self, index: Index, value: Value, streams: Value) -> None:
        """Store whole registers, past the caches if `streams`.

        The address must then be aligned, and `fence` must follow.
        """
        code, pointer = value.arranged(None).code, self._checked_pointer(index, value.lanes)
        with builder().if_else(streams.code, likely=False) as (streaming, otherwise):
            with streaming:
                alignment = min(REGISTER_BYTES, value.lanes * self.itemsize)
                store = builder().store(code, pointer, align=alignment)
                store.set_metadata("nontemporal", builder().module.add_metadata([I32(1)]))
            with otherwise:
                builder().store(code, pointer, align=1)

    def prefetch(self, index: Index) -> None:
        """Ask for the cache line of an element, which need not exist."""
        pointer = Value(builder().bitcast(self.pointer(index), I8.as_pointer()))
        read, keep, data = (Value(I32(flag)) for flag in (0, 2, 1))
        call("llvm.prefetch.p0", VOID, pointer, read, keep, data)

    def pointer(self, index: Index) -> Any:
        base = builder().inttoptr(self.address.code, self.kind.as_pointer())
        return builder().gep(base, [word(index).code])

    def _checked_pointer(self, index: Index, lanes: int, count: Value | None = None) -> Any:
        if CHECKS_BOUNDS and self.checked:
            first = self.at(index).address
            end = first + (lanes if count is None else minimum(count, lanes)) * self.itemsize
            outside = (first < self.bounds[0]) | (end > self.bounds[1])
            with if_then(outside, likely=False):
                _abort("opyard: a kernel went out of bounds")
        return builder().bitcast(self.pointer(index), vector(self.kind, lanes).as_pointer())


def _mask(lanes: int, count: Value) -> Value:
    """True in the first `count` of at most 64 lanes."""
    if not CPU.has_avx512:
        return lane_numbers(I32, lanes) < minimum(count, lanes).to(I32)
    return (constant(-1) >> (64 - minimum(count, lanes))).to(integer(lanes)).view(I1)


def fence() -> None:
    """Make streamed stores visible to other threads."""
    builder().fence("seq_cst")


def choose(condition: Value, chosen: Memory, otherwise: Memory) -> Memory:
    pairs = zip(chosen.bounds, otherwise.bounds, strict=True)
    low, high = (where(condition, *pair) for pair in pairs)
    return Memory(where(condition, chosen.address, otherwise.address), chosen.kind, (low, high))


def words(address: Value) -> Memory:
    """The 64-bit words at an address. They are our own bookkeeping, so no bounds are checked."""
    return Memory(address, I64, (address, address), checked=False)


def scratch(kind: Kind, count: Index, lanes: int = 1) -> Memory:
    """Stack space for `count` elements of `lanes` each. The prologue must know the count."""
    with in_prologue():
        size = (word(count) + _SCRATCH_PADDING) * (lanes * width(kind) // 8)
        space = builder().alloca(I8, size.code)
        space.align = 64
        address = Value(builder().ptrtoint(space, I64))
        return Memory(address, kind, (address, address + size))


@contextmanager
def large_scratch(kind: Kind, size: Value) -> Iterator[Memory]:
    """`size` bytes of heap, which a small thread stack could not spare. None are taken for 0."""
    block, padded = Variable(0), size + _SCRATCH_PADDING * 2
    with if_then(size > 0):
        block.set(call("PyMem_RawMalloc", I64, padded + CACHE_LINE))
        with if_then(block.get().equals(0), likely=False):
            _abort("opyard: no memory for a kernel's scratch space")
    start = (block.get() + CACHE_LINE) & -CACHE_LINE
    yield Memory(start, kind, (start, start + padded))
    with if_then(size > 0):
        call("PyMem_RawFree", VOID, block.get())


def _abort(message: str) -> None:
    call("Py_FatalError", VOID, _text(message))


def _text(message: str) -> Value:
    module, encoded = builder().module, bytearray(message.encode() + b"\0")
    stored = ir.GlobalVariable(module, ir.ArrayType(I8, len(encoded)), module.get_unique_name("s"))
    stored.initializer, stored.linkage = ir.Constant(stored.value_type, encoded), "internal"
    return Value(builder().ptrtoint(stored, I64))
