"""Errors and warnings, and the small helpers that word them."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from types import FrameType
from typing import Any


class OpyardError(Exception):
    """The base of opyard's own errors."""


class DeviceError(OpyardError, ValueError):
    """A device that doesn't exist or didn't load, or tensors in the wrong place."""


class HostAccessError(DeviceError, TypeError):
    """The host tried to read or change a DeviceArray without copying it."""


class OutOfMemoryError(OpyardError, MemoryError):
    """A device has no room for an allocation."""


class UnknownOpError(OpyardError, ValueError):
    """No op has this name."""


class RegistrationError(OpyardError, ValueError):
    """An op, kernel or back end that can't be registered as it is written."""


class DuplicateKernelError(RegistrationError):
    """A second kernel on one (op, backend, dtype)."""


class KernelNotFoundError(OpyardError, LookupError):
    """Nothing that the call is allowed to use can run it."""


class KernelResultError(OpyardError, ValueError):
    """A kernel returned something other than what the op inferred."""


class VerificationError(OpyardError, ArithmeticError):
    """Under `verify=True`, a call's result disagrees with the reference's.

    It carries the call: `inputs` are host copies from before it, one for each tensor parameter.
    `kernel` is None for a decomposition, and `mismatch` says which elements are wrong.
    """

    op: str
    inputs: Sequence[Any]
    attrs: Mapping[str, Any]
    device: Any
    kernel: Any
    mismatch: Any

    def __reduce__(self) -> tuple[Any, ...]:
        # A kernel need not pickle, so only the message crosses to another process.
        return type(self), self.args


class FallbackWarning(UserWarning):
    """A call ran on the host because its device couldn't take it."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence suggesting the closest choice, with a leading space; empty if none is close."""
    from difflib import get_close_matches  # only errors pay for this import

    matches = get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def is_own_frame(frame: FrameType) -> bool:
    """Whether a frame runs opyard's code, and not its user's."""
    return bool(frame.f_globals.get("__name__", "").partition(".")[0] == "opyard")


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside opyard, and the `stacklevel` that reaches it from the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and is_own_frame(frame):
        frame, level = frame.f_back, level + 1
    return frame, level
