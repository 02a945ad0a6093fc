"""The two keys under which the disk cache knows a program.

Machine code is stored under a hash of its LLVM text, so it is shared by every version of opyard
that writes the same text. To save writing that text, a second entry leads to the first from the
program's fields and the package's source.
"""

import hashlib
import io
import pickle
import sys
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from types import FunctionType
from typing import Any

import llvmlite
import ml_dtypes
import numpy as np

from .cpu import CPU
from .function import Program
from .llvm import SETTINGS
from .memory import CHECKS_BOUNDS

_PACKAGE = __name__.partition(".")[0]
# The source or the version of each of these is part of the key.
_KNOWN_PACKAGES = (_PACKAGE, "builtins", "copyreg", "ml_dtypes", "numpy")
# The parts of the package that compiled code can depend on.
_SOURCE_FOLDERS = ("backends", "ops", "registry")


def key_of_text(text: str) -> bytes:
    return _digest(CPU, SETTINGS, llvmlite.__version__, text)


def key_of_program(program: Program) -> bytes | None:
    """None for a program with code from elsewhere, which could change unnoticed."""
    if not _SOURCES:
        return None
    fields = io.BytesIO()
    try:
        _KnownCodePickler(fields).dump(program)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    versions = (sys.version, llvmlite.__version__, np.__version__, ml_dtypes.__version__)
    return _digest(CPU, CHECKS_BOUNDS, versions, _SOURCES, fields.getvalue())


class _KnownCodePickler(pickle.Pickler):
    """Describes a program in full. Unlike repr, it names the module of each class and function."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        # Equal programs then give equal bytes, whichever of their parts are the same object.
        self.fast = True

    def reducer_override(self, obj: Any) -> Any:
        is_code = isinstance(obj, type | FunctionType)
        if is_code and obj.__module__.partition(".")[0] not in _KNOWN_PACKAGES:
            raise pickle.PicklingError
        return NotImplemented


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def _source_digests(folder: Traversable) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.name, hashlib.sha256(entry.read_bytes()).digest()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _source_digests(entry)


def _digest_of_sources() -> bytes | None:
    """None where the package's files can't be read, as in some frozen programs."""
    try:
        found = [list(_source_digests(files(_PACKAGE) / folder)) for folder in _SOURCE_FOLDERS]
    except OSError:
        return None
    return _digest(found) if all(found) else None


# This is read at import, because an upgrade may replace the files before the first compile.
_SOURCES = _digest_of_sources()
