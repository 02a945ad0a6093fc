"""Branches, loops and variables in compiled code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir

from .function import builder, in_prologue
from .values import Index, Number, Value, alike, any_nan, is_nan, where, word

# Four AVX2 registers of float32, which pack into one of bytes.
WIDE = 32
LANE_TIERS = (WIDE, 8, 1)


class Variable:
    """A value that can change. LLVM keeps it in a register."""

    def __init__(self, initial: Index) -> None:
        first = word(initial).arranged(None)
        with in_prologue():
            self._slot = builder().alloca(first.code.type)
        builder().store(first.code, self._slot)

    def get(self) -> Value:
        return Value(builder().load(self._slot))

    def set(self, value: Number) -> None:
        builder().store(alike(self.get(), value)[1].arranged(None).code, self._slot)


@contextmanager
def if_then(condition: Value, *, likely: bool | None = None) -> Iterator[None]:
    with builder().if_then(condition.code, likely):
        yield


def if_else(condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """The value of one of two branches, of which the first is expected."""
    results: list[tuple[Value, Any]] = []
    with builder().if_else(condition.code, likely=True) as branches:
        for branch, compute in zip(branches, (then, otherwise), strict=True):
            with branch:
                value = compute().arranged(results[0][0].order) if results else compute()
                results.append((value, builder().block))
    merged = builder().phi(value.code.type)
    for result, block in results:
        merged.add_incoming(result.code, block)
    return Value(merged, value.order)


class Attempt(NamedTuple):
    """A quick result for a whole vector, and whether it can be trusted."""

    result: Value
    holds: Value

    def or_else(self, otherwise: Callable[[], Value]) -> Value:
        return if_else(self.holds, lambda: self.result, otherwise)


def where_nan(values: Value, number: float, otherwise: Value) -> Value:
    """`number` in the lanes where `values` is NaN. Finding none is quicker than replacing none."""

    def replaced() -> Value:
        return where(is_nan(values), number, otherwise)

    return (
        if_else(~any_nan(values), lambda: otherwise, replaced) if values.lanes > 8 else replaced()
    )


@contextmanager
def while_loop(condition: Callable[[], Value]) -> Iterator[None]:
    test, body, done = (builder().append_basic_block() for _ in range(3))
    builder().branch(test)
    builder().position_at_end(test)
    builder().cbranch(condition().code, body, done)
    builder().position_at_end(body)
    yield
    builder().branch(test).set_metadata("llvm.loop", _leave_as_written())
    builder().position_at_end(done)


@contextmanager
def for_range(start: Index, stop: Index, step: Index = 1) -> Iterator[Value]:
    """A loop over `range(start, stop, step)`."""
    index = Variable(start)
    with while_loop(lambda: index.get() < stop):
        current = index.get()
        yield current
        index.set(current + step)


def sweep(
    length: Index, body: Callable[[Value, int], None], tiers: Sequence[int] = LANE_TIERS
) -> None:
    """Cover `length` elements with calls of `body(position, lanes)`, the widest first."""
    start: Index = 0
    for lanes in tiers:
        stop = length & -lanes
        # With a length that is known now, some tiers need no code at all.
        if not (isinstance(stop, int) and stop == start):
            with for_range(start, stop, lanes) as position:
                body(position, lanes)
        start = stop


def _leave_as_written() -> Any:
    """Loop metadata against unrolling and vectorising, which would only add compile time."""
    module = builder().module
    options = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", ir.IntType(32)(1)]]
    nodes = [module.add_metadata(option) for option in options]
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, *nodes)
    return loop
