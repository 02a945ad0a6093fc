"""Holds the LLVM function that is being written, so that values can add instructions to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from llvmlite import ir

FUNCTION_NAME = "program"


@dataclass(frozen=True)
class _Writing:
    builder: Any
    prologue: Any


class Program(Protocol):
    """A frozen record that writes a function of three words. Its fields identify the code."""

    def __hash__(self) -> int: ...

    def emit(self, first: Any, second: Any, third: Any, /) -> Any: ...


_writing: ContextVar[_Writing] = ContextVar("function being written")


def builder() -> Any:
    return _writing.get().builder


@contextmanager
def in_prologue() -> Iterator[None]:
    """Write code that runs once on entry, and so can use only what was also made there."""
    with builder().goto_block(_writing.get().prologue):
        yield


def write_module(body: Callable[..., Any]) -> str:
    """The text of a module with one function of three words. `body` gives its result."""
    word, module = ir.IntType(64), ir.Module()
    function = ir.Function(module, ir.FunctionType(word, [word] * 3), FUNCTION_NAME)
    function.attributes.add("nounwind")
    prologue, start = function.append_basic_block(), function.append_basic_block()
    ir.IRBuilder(prologue).branch(start)
    token = _writing.set(_Writing(ir.IRBuilder(start), prologue))
    try:
        builder().ret(body(*function.args))
    finally:
        _writing.reset(token)
    return str(module)
