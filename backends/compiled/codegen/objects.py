"""Python objects, as compiled code sees them. That code must hold the GIL."""

import ctypes
from collections.abc import Callable
from typing import Any

from .function import Program
from .jit import address_of
from .memory import CACHE_LINE, words
from .values import VOID, Value, call

_METH_FASTCALL = 0x80

_raw_calloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def array_data(array: Value) -> Value:
    """The address of an ndarray's first element, which is its first field in NumPy's ABI."""
    return words(array + object.__basicsize__).load()


def bytes_data(instance: Value) -> Value:
    """The address of a bytes object's content. The size of the type counts its closing zero."""
    return instance + (bytes.__basicsize__ - 1)


def new_reference(instance: Value) -> Value:
    call("Py_IncRef", VOID, instance)
    return instance


def built_in_function(program: Program) -> Callable[[object], Callable[..., Any]]:
    """A function that binds an object to the program, and so makes a built-in function.

    The program is given that object, the address of the call's arguments, and their count.
    """
    # This is a PyMethodDef (name, function, flags and docstring), followed by the name's text.
    definition = allocate_static(5)
    address = ctypes.addressof(definition)
    name = int.from_bytes(b"opyard", "little")
    definition[:] = [address + 4 * 8, address_of(program), _METH_FASTCALL, 0, name]
    return lambda bound: _new_function(address, bound, None)


def allocate_static(count: int) -> "ctypes.Array[ctypes.c_int64]":
    """Zeros that are never freed, since workers and functions may outlive this module."""
    address = _raw_calloc(1, 8 * count + CACHE_LINE)
    return (ctypes.c_int64 * count).from_address(address - address % -CACHE_LINE)
