"""The `opyard` command. Each subcommand is a module with a `run`, imported only when it is used."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from ..registry import OpyardError
from .parser import parse
from .text import printable

_MISTAKE = 2
# What a shell reports for a command that Ctrl-C, or a closed pipe, has ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for a bad verdict, and 2 for a mistake."""
    options = parse(argv)
    try:
        _import_modules(options)
        status: int = import_module(f".{options.command}", __name__).run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if options.traceback:
            raise
        print(f"opyard {options.command}: {_one_line(error)}", file=sys.stderr)
        return _MISTAKE
    return status


def _import_modules(options: Namespace) -> None:
    if not options.imports:
        return
    from ..testing import load_module

    sys.path.append(os.getcwd())
    for source in options.imports:
        try:
            with redirect_stdout(sys.stderr):  # What a module prints must not spoil the JSON.
                load_module(source)
        except (Exception, SystemExit) as error:
            raise ValueError(f"can't import {source}: {_one_line(error)}") from error


def _one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, OpyardError | ValueError | TypeError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return printable(" ".join(text.split()))
