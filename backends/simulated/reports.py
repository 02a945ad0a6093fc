"""The simulator's errors, and the user's line that they name."""

import sys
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
