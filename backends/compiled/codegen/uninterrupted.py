"""Runs work that must not be left half done, such as any use of LLVM.

Python raises KeyboardInterrupt between any two steps of the main thread, which can leave a lock
of llvmlite's held for ever. No other thread gets signals, so the work runs on a thread of its own.
An interrupted caller stops waiting, and the work still finishes.
"""

import _thread
import atexit
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from ....registry.core.forks import delaying_forks

Result = TypeVar("Result")

# LLVM recurses deeply, and the program may have asked for small stacks.
_STACK_BYTES = 16 << 20

_running = _thread.allocate_lock()
_this_thread = threading.local()


def run_uninterrupted(work: Callable[[], Result]) -> Result:
    """The result of `work()`. Only one piece of work runs at a time."""
    if getattr(_this_thread, "is_working", False):
        # A finalizer has called an op in the middle of other work, which must not wait for itself.
        return work()
    results: list[Result] = []
    errors: list[BaseException] = []
    finished = _thread.allocate_lock()
    finished.acquire()

    def run() -> None:
        try:
            _this_thread.is_working = True
            with delaying_forks(), _running:
                results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            _this_thread.is_working = False
            finished.release()

    if sys.is_finalizing() or not _start_thread(run):
        run()
    finished.acquire()
    if errors:
        raise errors.pop()
    return results[0]


def _start_thread(run: Callable[[], None]) -> bool:
    """Whether a thread could be started. It can't at the system's limit, or during exit."""
    usual_size = _thread.stack_size(_STACK_BYTES)
    try:
        # threading.Thread takes locks of its own as it starts, which an interrupt could leak.
        _thread.start_new_thread(run, ())
    except RuntimeError:
        return False
    finally:
        _thread.stack_size(usual_size)
    return True


@atexit.register
def _wait_for_abandoned_work() -> None:
    """LLVM would crash if the process tore it down in the middle of a compile."""
    with _running:
        pass
