"""The converter's one kind of error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import OpyardError


class CheckpointError(OpyardError, ValueError):
    """A checkpoint that can't be read, or can't be converted as asked."""


def not_finite(name: str) -> CheckpointError:
    return CheckpointError(f"the tensor {name} holds NaN or infinity")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the source file in an error of the system, so that it isn't blamed on the output."""
    try:
        yield
    except OSError as error:
        raise CheckpointError(f"can't read {path}: {error.strerror or error}") from error
