"""A full device, as the error that PyTorch programs catch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

import opyard as oy


class OutOfMemoryError(oy.OutOfMemoryError, torch.OutOfMemoryError):  # type: ignore[misc]
    """Both opyard's error and PyTorch's."""


def for_torch(error: oy.OutOfMemoryError) -> OutOfMemoryError:
    # Programs that look for a batch size that fits go by the words of the first sentence.
    return OutOfMemoryError(f"The device is out of memory. {error}")


@contextmanager
def allocating() -> Iterator[None]:
    """For a block or a function that takes device memory."""
    try:
        yield
    except oy.OutOfMemoryError as error:
        raise for_torch(error) from None
