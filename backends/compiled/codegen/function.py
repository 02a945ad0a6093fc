"""The function that is being written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from llvmlite import ir


@dataclass(frozen=True)
class Target:
    """What the code may assume, and whether it checks every load and store."""

    x86: bool
    arm: bool
    has_avx2: bool
    fuses_multiply_add: bool
    converts_float16: bool
    checks_bounds: bool


@dataclass(frozen=True)
class _Writing:
    builder: Any
    prologue: Any
    target: Target


class Program(Protocol):
    """A frozen record that writes a function of three words. Its repr identifies the code."""

    def __hash__(self) -> int: ...

    def emit(self, first: Any, second: Any, third: Any, /) -> Any: ...


_writing: ContextVar[_Writing] = ContextVar("function being written")


def builder() -> Any:
    return _writing.get().builder


def target() -> Target:
    return _writing.get().target


@contextmanager
def in_prologue() -> Iterator[None]:
    """Write code that runs once on entry, and so can use only what was also made there."""
    with builder().goto_block(_writing.get().prologue):
        yield


def write_function(module: Any, name: str, machine: Target, body: Callable[..., Any]) -> Any:
    """Add a function of three words to the module. `body` gives its result."""
    word = ir.IntType(64)
    function = ir.Function(module, ir.FunctionType(word, [word] * 3), name)
    function.linkage = "internal"
    # Numba wraps the function twice, and inlining would compile it for each wrapper.
    function.attributes.add("noinline")
    prologue, start = function.append_basic_block(), function.append_basic_block()
    ir.IRBuilder(prologue).branch(start)
    token = _writing.set(_Writing(ir.IRBuilder(start), prologue, machine))
    try:
        builder().ret(body(*function.args))
    finally:
        _writing.reset(token)
    return function
