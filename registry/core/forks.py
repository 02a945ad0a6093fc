"""Keeps a fork from landing in the middle of another thread's import, compile or table update.

A child inherits locks without the threads that hold them, so it would wait for ever. Each thread
therefore holds a lock of its own during such work, and a fork waits until it can take all of them.
"""

import os
import threading
import time
import weakref
from contextlib import AbstractContextManager
from typing import Any

# A section that is itself waiting for the forking thread must not hang the parent too.
_LONGEST_WAIT_SECONDS = 60
_SECONDS_BETWEEN_TRIES = 0.001

_this_thread = threading.local()
_thread_locks: weakref.WeakSet[Any] = weakref.WeakSet()
# A fork holds this too, so that no thread can add a lock after the others have been taken.
_thread_locks_guard = threading.RLock()


def delaying_forks() -> AbstractContextManager[Any]:
    """Make forks by other threads wait for a `with` block. It excludes nothing else.

    The result is a plain lock, because Ctrl-C can't come between taking one and entering the block.
    """
    if not hasattr(_this_thread, "lock"):
        lock = threading.RLock()
        with _thread_locks_guard:
            _thread_locks.add(lock)
        _this_thread.lock = lock
    own: AbstractContextManager[Any] = _this_thread.lock
    return own


def _wait_for_other_threads() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while not _take_all_locks() and time.monotonic() < deadline:
        # A busy thread may be waiting for one whose lock has just been taken.
        _release_locks()
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _take_all_locks() -> bool:
    taken = _this_thread.taken = []

    def take(lock: Any) -> bool:
        if acquired := bool(lock.acquire(blocking=False)):
            taken.append(lock)
        return acquired

    return take(_thread_locks_guard) and all(map(take, list(_thread_locks)))


def _release_locks() -> None:
    taken = getattr(_this_thread, "taken", [])
    while taken:
        taken.pop().release()


def _forget_other_threads() -> None:
    global _thread_locks_guard
    _release_locks()
    _thread_locks_guard = threading.RLock()
    _thread_locks.intersection_update({getattr(_this_thread, "lock", _thread_locks_guard)})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads,
        after_in_parent=_release_locks,
        after_in_child=_forget_other_threads,
    )
