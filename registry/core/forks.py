"""Keeps a fork from landing in the middle of another thread's import, compile or table update.

A child inherits locks without the threads that hold them, so it would wait for ever.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A section that is itself waiting for the forking thread must not hang the parent too.
_LONGEST_WAIT_SECONDS = 60

_changed = threading.Condition(threading.RLock())
_busy_threads: list[int] = []


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Make forks by other threads wait for this block. It excludes nothing else."""
    me = threading.get_ident()
    with _changed:
        _busy_threads.append(me)
    try:
        yield
    finally:
        with _changed:
            _busy_threads.remove(me)
            _changed.notify_all()


def _wait_for_other_threads() -> None:
    me = threading.get_ident()
    _changed.acquire()
    _changed.wait_for(lambda: set(_busy_threads) <= {me}, _LONGEST_WAIT_SECONDS)


def _forget_other_threads() -> None:
    global _changed
    _changed = threading.Condition(threading.RLock())
    _busy_threads[:] = [thread for thread in _busy_threads if thread == threading.get_ident()]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads,
        after_in_parent=lambda: _changed.release(),
        after_in_child=_forget_other_threads,
    )
