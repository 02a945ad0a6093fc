"""Binds a loop and its parameters into a built-in function, which Python calls with arrays."""

import ctypes
import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from ....ops.layout import block_count
from ...threads import get_num_threads, watchers
from .control import for_range
from .function import Program
from .jit import address_of
from .memory import scratch, words
from .objects import allocate_static, array_data, built_in_function, bytes_data, new_reference
from .pool import MOST_THREADS, POOL_WORDS, Header, Pool, TeamMember, Worker, run_job
from .values import I64, Value

Run = Callable[..., object]

# Below this many elements, a second thread costs more than it saves.
_LEAST_SHARED_JOB = 1 << 15
_LARGE_JOB = 1 << 20
_LEAST_CHUNK = 1 << 14
_CHUNKS_PER_LAUNCH = 128
# Python notices Ctrl-C only between launches.
_LONGEST_LAUNCH = 1 << 28
_HEADER_WORDS = len(Header)

_pool = allocate_static(POOL_WORDS)
_POOL_ADDRESS = ctypes.addressof(_pool)


def launcher(loop: Program, parameters: Sequence[int], tasks: int, elements: int) -> Run:
    """A function of ndarrays that runs a loop's tasks, on several threads if that pays.

    `elements` measures the work of all tasks together, in elements of a simple op. The function
    trusts its arguments to have the layouts that the parameters describe.
    """
    chunk, pool = tasks, 0
    if tasks and elements >= _LEAST_SHARED_JOB:
        chunk_elements = max(_LEAST_CHUNK, min(elements, _LONGEST_LAUNCH) // _CHUNKS_PER_LAUNCH)
        chunk, pool = block_count(chunk_elements * tasks, elements), _POOL_ADDRESS
        # Asking the system for its CPUs takes microseconds, so only a large job asks again.
        if not _pool[Pool.WORKER_LOOP] or elements >= _LARGE_JOB:
            _follow_thread_count()
            _pool[Pool.WORKER_LOOP] = address_of(Worker())
    address, bind = address_of(loop), _bind_launcher()
    layout = f"{_HEADER_WORDS + len(parameters)}q"

    def launch(first: int, count: int) -> Run:
        return bind(struct.pack(layout, address, first, count, chunk, pool, id(None), *parameters))

    if not pool or elements <= _LONGEST_LAUNCH:
        return launch(0, tasks)
    # However long the tasks are, a launch has one for each thread.
    step = max(block_count(_LONGEST_LAUNCH * tasks, elements), _pool[Pool.WANTED])

    def launch_in_turns(*arrays: object) -> None:
        for first in range(0, tasks, step):
            launch(first, min(step, tasks - first))(*arrays)

    return launch_in_turns


class OpenMpThreads:
    """A scope in which jobs run on the threads of an OpenMP library, given its GOMP_parallel.

    Those threads spin between their own library's ops, so workers of ours would wait for cores.
    The setting is the whole process's. That is harmless, since threads never change a result.
    """

    def __init__(self, parallel: int) -> None:
        self._parallel = parallel
        _pool[Pool.TEAM_LOOP] = address_of(TeamMember())

    def __enter__(self) -> None:
        _pool[Pool.OPENMP] = self._parallel

    def __exit__(self, *_: object) -> None:
        _pool[Pool.OPENMP] = 0


def float_words(*numbers: float) -> tuple[int, ...]:
    """Floats as parameters of a launch, which the compiled code views as float64."""
    return struct.unpack(f"{len(numbers)}q", struct.pack(f"{len(numbers)}d", *numbers))


@dataclass(frozen=True)
class Launcher:
    """A built-in function of arrays. It is bound to bytes that hold a `Header` and parameters."""

    def emit(self, bound: Value, arguments: Value, count: Value) -> Value:
        launch, job = words(bytes_data(bound)), scratch(I64, count)
        job.store(0, launch.address)
        with for_range(0, count) as index:
            job.store(index + 1, array_data(words(arguments).load(index)))
        run_job(job)
        return new_reference(launch.load(Header.NONE))


@cache
def _bind_launcher() -> Callable[[bytes], Run]:
    return built_in_function(Launcher())


def _follow_thread_count() -> None:
    _pool[Pool.WANTED] = min(get_num_threads(), MOST_THREADS)


def _forget_workers() -> None:
    """A forked child has no workers, and starts its own when it first needs them."""
    _pool[Pool.STARTED :] = [0] * (POOL_WORDS - Pool.STARTED)
    _follow_thread_count()


watchers.append(_follow_thread_count)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
