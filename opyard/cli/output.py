"""Keeps standard output for a command's results. What other code prints goes to standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TextIO

results: ContextVar[TextIO] = ContextVar("results")


class PipeClosedError(Exception):
    """The program that read the results has stopped, as `head` does."""


def take_standard_output() -> TextIO:
    """A private copy of standard output. From now on, even C code prints to standard error."""
    sys.stdout.flush()
    copy = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return open(copy, "w", encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False)


@contextmanager
def results_to(stream: TextIO) -> Iterator[None]:
    token = results.set(stream)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        results.reset(token)


def print_result(text: str) -> None:
    stream = results.get()
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        # Python would flush the stream again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise PipeClosedError from None
