"""The `opyard` command. Each subcommand is a module with a `run`, imported only when it is used."""

import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from ..registry import OpyardError
from ..registry.core.exits import report_failures
from .inputs import start_noting_inputs
from .output import PipeClosedError, results_to, take_standard_output
from .parser import parse
from .text import printable

_MISTAKE = 2
# What a shell reports for a command that Ctrl-C, or a closed pipe, has ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for a bad verdict, and 2 for a mistake.

    Without `argv`, the command is the process's own, and takes over its standard output.
    """
    options = parse(sys.argv[1:] if argv is None else argv)
    start_noting_inputs()
    try:
        with results_to(take_standard_output() if argv is None else sys.stdout):
            _import_modules(options)
            status: int = import_module(f".{options.command}", __name__).run(options)
            if argv is None and report_failures():  # Users' code may have left work queued.
                return _MISTAKE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except PipeClosedError:
        return _PIPE_CLOSED
    except (Exception, SystemExit) as error:  # A kernel's `sys.exit(0)` is no success.
        if options.traceback:
            traceback.print_exc()
        else:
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
