"""The simulator's errors, and the user's line that they name."""

import sys
import traceback
from types import CodeType
from typing import TypeAlias

from ...registry import OpyardError
from ...registry.core.errors import is_own_frame

# A function's code and the offset of an instruction in it. Only a report needs it as a line.
Site: TypeAlias = tuple[CodeType, int]

_is_own_file: dict[str, bool] = {}


class RaceError(OpyardError, RuntimeError):
    """Two pieces of work use the same memory, at least one writes it, and nothing orders them."""


class LaunchError(OpyardError, RuntimeError):
    """A launch broke the device's rules or was made to fail, or its result was used anyway."""


class ProfileError(OpyardError, ValueError):
    """A profile that can't be read, or a mistake in one."""


class RefusedError(Exception):
    """Carries the error of a launch that was stopped before it had changed anything."""


def user_site() -> Site:
    """Where the innermost frame outside opyard is. Every allocation and launch asks."""
    frame = sys._getframe(2)
    while True:
        try:
            while _is_own_file[frame.f_code.co_filename] and (caller := frame.f_back):
                frame = caller
            return frame.f_code, frame.f_lasti
        except KeyError:
            _is_own_file[frame.f_code.co_filename] = is_own_frame(frame)


def line_of(site: Site) -> str:
    code, offset = site
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return f"{code.co_filename}:{next(lines, code.co_firstlineno)}"


def amend(error: Exception, op: str, remark: str) -> None:
    """Make an error begin with the op and end with a remark. It keeps its type."""
    message = str(error)
    if error.args == (message,):
        error.args = (f"{op}: {message.removeprefix(f'{op}: ')}\n  {remark}",)
    if remark not in str(error):  # Its class words the message, or its arguments are data.
        error.add_note(remark)


def drop_frames(error: BaseException) -> None:
    """Keep only the text of the user's part of a traceback, here and in the errors behind it.

    Frames refer to their callers, so they would keep the arrays of the whole call stack allocated.
    """
    entries = traceback.walk_tb(error.__traceback__)
    if theirs := [(frame, line) for frame, line in entries if not is_own_frame(frame)]:
        lines = traceback.StackSummary.extract(theirs).format()
        error.add_note(f"It was raised at:\n{''.join(lines).rstrip()}")
    error.__traceback__ = None
    if error.__context__ is sys.exception():
        error.__context__ = None  # The program was handling that one when the work ran.
    for earlier in {error.__cause__, error.__context__}:
        if earlier is not None and earlier.__traceback__ is not None:
            drop_frames(earlier)
