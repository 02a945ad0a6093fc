"""Notes each file that a command reads, so that no output replaces one.

Users' modules import others, and read profiles, tables and libraries that no argument names.
Python's audit events report them all.
"""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from ..writing import check_output

_opened: set[str] = set()


def start_noting_inputs() -> None:
    _add_audit_hook()
    _opened.clear()


def check_output_file(path: Path) -> None:
    """Refuse a file that can't be written, or that the command has read so far.

    Call this before the work, to refuse early, and again after it, since kernels read files too.
    """
    # A module's source is not opened when its bytecode is cached.
    modules = [getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())]
    check_output(path, [*_opened, *(each for each in modules if isinstance(each, str))])


def forget_input(path: Path) -> None:
    """Let an output replace a file that the command has read only to see what it would replace."""
    _opened.discard(os.path.abspath(path))


@cache
def _add_audit_hook() -> None:
    sys.addaudithook(_note)  # A hook can't be removed, so this is done once.


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "ctypes.dlopen") and isinstance(arguments[0], str | bytes | os.PathLike):
        _opened.add(os.path.abspath(os.fsdecode(arguments[0])))
