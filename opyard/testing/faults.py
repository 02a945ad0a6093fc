"""What can be wrong with one run of a case."""

from collections.abc import Sequence
from typing import Any

from ..registry import Array, OpyardError
from ..registry.call.compare import Judge

CRASH, HANG, WRONG = "crash", "hang", "wrong"


class UncheckableError(OpyardError):
    """A case that says nothing about the kernel: it has no reference, or the device no room."""


class FaultError(Exception):
    """Something that a kernel did wrong. Shrinking keeps to one `kind` of fault.

    For wrong values, `evidence` holds the kernel's results and what can judge them again.
    """

    evidence: tuple[Judge, Sequence[Array]] | None = None

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
        return FaultError, (self.kind, str(self))


def changed_input(name: str) -> FaultError:
    return FaultError("changed input", f"The kernel changed its input {name}.")


def overrun(name: str) -> FaultError:
    return FaultError("overrun", f"{name}: the kernel wrote outside this output.")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
