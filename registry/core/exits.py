"""Reports the errors of queued work that a program never waited for, when the program ends."""

import atexit
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

# Lower than any priority that multiprocessing itself uses, so a child has sent its results first.
_LAST_FINALIZER = -1000

_waits: dict[Callable[[], object], None] = {}
_is_new_child = False


def wait_at_exit(wait: Callable[[], object]) -> None:
    """Call `wait` when this process ends. If it raises, print the error and fail the process.

    A forked child does not inherit the call.
    """
    global _is_new_child
    _waits[wait] = None
    if _is_new_child and (util := sys.modules.get("multiprocessing.util")):
        # A child that multiprocessing forked runs these finalizers, but no exit handlers.
        if sys.modules["multiprocessing"].parent_process() is not None:
            util.Finalize(None, _end_child, exitpriority=_LAST_FINALIZER)
        _is_new_child = False


def cancel_wait_at_exit(wait: Callable[[], object]) -> None:
    """Undo `wait_at_exit`, once there is nothing left to wait for."""
    _waits.pop(wait, None)


def report_failures() -> bool:
    """Wait for everything, and return whether anything failed."""
    failed = False
    for wait in list(_waits):
        cancel_wait_at_exit(wait)
        try:
            wait()
        except (Exception, SystemExit):
            print("opyard: queued work failed, and nothing waited for it.", file=sys.stderr)
            traceback.print_exc()
            failed = True
    return failed


class _FailsAtLastFlush:
    """Stands in for `sys.stderr`, to make the process end with status 120.

    An exit handler can't set the status, and `os._exit` would lose what open files still buffer.
    But Python ends with 120, after a whole shutdown, if it can't flush a standard stream.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if sys.is_finalizing() and sys._getframe().f_back is None:
            raise OSError("queued work failed")


def _end_process() -> None:
    uncaught = getattr(sys, "last_value", None)
    if isinstance(uncaught, KeyboardInterrupt):
        return
    if report_failures() and uncaught is None:
        sys.stderr = _FailsAtLastFlush(sys.stderr)


def _end_child() -> None:
    if report_failures():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)  # which is how such a child would have ended anyway


def _forget_the_parent() -> None:
    global _is_new_child
    _waits.clear()
    _is_new_child = True


atexit.register(_end_process)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
