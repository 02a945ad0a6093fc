"""How many threads the Numba back end uses. It can be set without loading that back end."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager

from ..ops.arguments import as_integer

_VARIABLES = ("OPYARD_NUM_THREADS", "NUMBA_NUM_THREADS")

_chosen: int | None = None
watchers: list[Callable[[], None]] = []


def get_num_threads() -> int:
    """The most threads that one op runs on, the caller's included."""
    if _chosen is not None:
        return _chosen
    for variable in _VARIABLES:
        if text := os.environ.get(variable, "").strip():
            if not text.isdecimal() or int(text) < 1:
                raise ValueError(f"{variable} must be a positive whole number, not {text!r}")
            return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_num_threads(count: int | None) -> None:
    """Set the threads per op for the whole process, which never changes a result.

    None goes back to OPYARD_NUM_THREADS, else NUMBA_NUM_THREADS, else the CPUs that this process
    may run on.
    """
    global _chosen
    _chosen = None if count is None else as_integer("set_num_threads: count", count, 1)
    for watcher in watchers:
        watcher()


def openmp_threads(parallel: int) -> AbstractContextManager[None]:
    """A reusable scope in which Numba kernels run on another library's OpenMP threads.

    `parallel` is the address of that library's `GOMP_parallel`. Its threads spin between its own
    ops, so opyard's would otherwise wait for their cores.
    """
    from .compiled.codegen.launch import OpenMpThreads  # This loads the compiler.

    return OpenMpThreads(parallel)
