"""The Python side of a launch: a loop and its parameters become one built-in function."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ....registry.core import acceleration
from ....registry.core.acceleration import Plan
from ...threads import get_num_threads, watchers
from .entry_points import FusedPlan, Launcher
from .fingerprint import fingerprinter
from .function import Program
from .jit import address_of
from .objects import allocate_static, built_in_function
from .pool import MOST_THREADS, POOL_WORDS, Launch, Pool, Worker

Run = Callable[..., object]


class _LaunchWords(np.ndarray[Any, Any]):
    """What a launcher is bound to, and is known by."""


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
    _offer_acceleration()
    return built_in_function(Launcher(), launch.view(_LaunchWords))


@cache
def _offer_acceleration() -> None:
    acceleration.offered = acceleration.Accelerator(fingerprinter(), _fuse)


def _fuse(fill: Run, allocate: Callable[[], Any], plan: Plan) -> Plan:
    launch = getattr(fill, "__self__", None)
    is_ours = type(launch) is _LaunchWords
    return built_in_function(FusedPlan(), (launch, allocate, plan)) if is_ours else plan


_state = allocate_static(POOL_WORDS)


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
