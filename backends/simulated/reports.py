"""The simulator's errors, and the user's line that they name."""

from ...registry import OpyardError
from ...registry.core.errors import user_frame


class RaceError(OpyardError, RuntimeError):
    """Two streams use one buffer, at least one writes it, and nothing orders them."""


class LaunchError(OpyardError, RuntimeError):
    """A launch broke the device's rules or was made to fail, or its result was used anyway."""


class ProfileError(OpyardError, ValueError):
    """A profile that can't be read, or a mistake in one."""


def user_line() -> str:
    frame = user_frame()[0]
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def amend(error: Exception, op: str, remark: str) -> None:
    """Make an error begin with the op and end with a remark. It keeps its type."""
    message = str(error)
    if error.args == (message,):
        error.args = (f"{op}: {message.removeprefix(f'{op}: ')}\n  {remark}",)
    if remark not in str(error):  # its class words the message, or its arguments are data
        error.add_note(remark)
