"""Python objects, as compiled code sees them. It must hold the GIL."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from .control import while_loop
from .function import Program
from .jit import address_of
from .memory import CACHE_LINE, Memory, scratch, words
from .values import I32, I64, VOID, Index, Value, call, word

# The words before an object's own fields, of which the last is its type.
_HEADER = object.__basicsize__ // 8
_METH_FASTCALL = 0x80

_raw_calloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class ArrayFields(NamedTuple):
    """The start of NumPy's PyArrayObject, which is part of its stable binary interface."""

    data: Value
    ndim: Value
    shape: Memory
    strides: Memory
    dtype: Value


def array_fields(array: Value) -> ArrayFields:
    fields = words(array).at(_HEADER)
    ndim = fields.at(1).view(I32).load().to(I64)
    shape, strides = words(fields.load(2)), words(fields.load(3))
    return ArrayFields(fields.load(0), ndim, shape, strides, fields.load(5))


def type_of(instance: Value) -> Value:
    return words(instance).load(_HEADER - 1)


def tuple_size(sequence: Value) -> Value:
    return call("PyTuple_Size", I64, sequence)


def tuple_item(sequence: Value, index: Index) -> Value:
    return call("PyTuple_GetItem", I64, sequence, word(index))


@contextmanager
def each_item(dictionary: Value) -> Iterator[tuple[Value, Value]]:
    state = scratch(I64, 3)
    state.store(0, 0)
    position, key, value = (state.at(index).address for index in range(3))
    with while_loop(lambda: call("PyDict_Next", I32, dictionary, position, key, value).differs(0)):
        yield state.load(1), state.load(2)


def new_reference(instance: Value) -> Value:
    call("Py_IncRef", VOID, instance)
    return instance


def built_in_function(program: Program, bound: object) -> Callable[..., Any]:
    """A function that runs the program on `bound`, the address of its arguments and their count."""
    function: Callable[..., Any] = _new_function(_method_definition(program), bound, None)
    return function


def allocate_static(count: int) -> "ctypes.Array[ctypes.c_int64]":
    """Zeros that are never freed, since workers and functions may outlive this module."""
    address = _raw_calloc(1, 8 * count + CACHE_LINE)
    return (ctypes.c_int64 * count).from_address(address - address % -CACHE_LINE)


@cache
def _method_definition(program: Program) -> int:
    """The address of a PyMethodDef: name, function, flags and docstring, and then the name."""
    definition = allocate_static(5)
    address = ctypes.addressof(definition)
    name = int.from_bytes(b"opyard", "little")
    definition[:] = [address + 4 * 8, address_of(program), _METH_FASTCALL, 0, name]
    return address
