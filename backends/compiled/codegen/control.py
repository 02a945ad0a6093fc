"""Branches, loops and variables in compiled code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .cpu import CPU
from .function import builder, in_prologue
from .hoisting import hoist_invariants
from .values import (
    FLOAT32_LANES,
    REGISTER_BYTES,
    Index,
    Number,
    Value,
    alike,
    any_nan,
    is_nan,
    where,
    word,
)

# The lanes of a loop's main step: four registers of float32, which pack into one of bytes.
WIDE = REGISTER_BYTES
LANE_TIERS = (WIDE, 8, 1)
_MANY_TURNS = 200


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

    if values.lanes <= FLOAT32_LANES:
        return replaced()
    return if_else(~any_nan(values), lambda: otherwise, replaced)


@contextmanager
def while_loop(condition: Callable[[], Value], usual_turns: int | None = None) -> Iterator[None]:
    """A loop. LLVM gives registers first to the loops that it expects to turn most often."""
    before, blocks = builder().block, builder().function.blocks
    done, test, body = (builder().append_basic_block() for _ in range(3))
    first = len(blocks) - 2
    builder().branch(test)
    builder().position_at_end(test)
    branch = builder().cbranch(condition().code, body, done)
    if usual_turns:
        branch.set_weights([usual_turns, 1])
    builder().position_at_end(body)
    yield
    builder().branch(test)
    hoist_invariants(blocks[first:], before)
    builder().position_at_end(done)


@contextmanager
def for_range(
    start: Index, stop: Index, step: Index = 1, usual_turns: int | None = None
) -> Iterator[Value]:
    """A loop over `range(start, stop, step)`."""
    index = Variable(start)
    with while_loop(lambda: index.get() < stop, usual_turns):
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
            with for_range(start, stop, lanes, _MANY_TURNS if lanes == tiers[0] else 1) as position:
                body(position, lanes)
        start = stop


def masked_sweep(
    length: Value,
    body: Callable[[Value, int, Value | None], None],
    tiers: Sequence[int] = LANE_TIERS,
) -> None:
    """Like `sweep`, but where the CPU has masks, one masked step replaces the narrow tiers.

    The body's third argument is None for a whole vector, and else the count of elements left.
    """
    if not CPU.has_avx512:
        sweep(length, lambda position, lanes: body(position, lanes, None), tiers)
        return
    wide_tiers = [lanes for lanes in tiers if lanes > FLOAT32_LANES]
    sweep(length, lambda position, lanes: body(position, lanes, None), wide_tiers)
    start, usual_turns = (length & -wide_tiers[-1], 1) if wide_tiers else (0, None)
    with for_range(start, length, FLOAT32_LANES, usual_turns) as position:
        body(position, FLOAT32_LANES, length - position)
