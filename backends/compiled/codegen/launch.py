"""The Python side of a launch: a loop and its parameters become one built-in function."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ...threads import get_num_threads, watchers
from .function import Program
from .jit import address_of
from .memory import CACHE_LINE
from .pool import MOST_THREADS, POOL_WORDS, Launch, Launcher, Pool, Worker

Run = Callable[..., object]

_METH_FASTCALL = 0x80

_allocate_for_good = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def launcher(loop: Program, parameters: Sequence[int], tasks: int, chunk: int | None) -> Run:
    """A function of ndarrays that runs the loop's tasks: `chunk` at a time on the pool, if given.

    It trusts its arguments to have the layouts that the parameters describe.
    """
    pool = 0
    if chunk is not None:
        pool = ctypes.addressof(_pool())
        _follow_thread_count()
    header = {
        Launch.LOOP: address_of(loop),
        Launch.TASKS: tasks,
        Launch.CHUNK: chunk or tasks,
        Launch.POOL: pool,
        Launch.NONE: id(None),
    }
    launch = np.array([*(header[field] for field in Launch), *parameters], np.int64)
    run: Run = _new_function(_method_definition(), launch, None)
    return run


def _words_for_good(count: int) -> "ctypes.Array[ctypes.c_int64]":
    """Zeros that are never freed, since workers and functions may outlive this module."""
    address = _allocate_for_good(1, 8 * count + CACHE_LINE)
    return (ctypes.c_int64 * count).from_address(address - address % -CACHE_LINE)


@cache
def _method_definition() -> int:
    """The address of a PyMethodDef: name, function, flags and docstring, and then the name."""
    definition = _words_for_good(5)
    address = ctypes.addressof(definition)
    name = int.from_bytes(b"launch", "little")
    definition[:] = [address + 4 * 8, address_of(Launcher()), _METH_FASTCALL, 0, name]
    return address


_state = _words_for_good(POOL_WORDS)


def _pool() -> "ctypes.Array[ctypes.c_int64]":
    if not _state[Pool.WORKER_LOOP]:
        _state[Pool.WORKER_LOOP] = address_of(Worker())
    return _state


def _follow_thread_count() -> None:
    _state[Pool.WANTED] = min(get_num_threads(), MOST_THREADS)


def _forget_workers() -> None:
    """A forked child has no workers, and starts its own when it first needs them."""
    _state[Pool.STARTED :] = [0] * (POOL_WORDS - Pool.STARTED)
    _follow_thread_count()


watchers.append(_follow_thread_count)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
