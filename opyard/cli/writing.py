"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_output(path: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work is done, a file that can't be written or that is an input."""
    _require_folder_for(path)
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"{path} exists, and is not a plain file")
    if not os.access(path, os.W_OK):
        raise ValueError(f"{path} is read-only")
    for source in inputs:
        if os.path.exists(source) and path.samefile(source):
            raise ValueError(f"{path} would overwrite the input {source}; choose another output")


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what that links to, once it is complete."""
    target = path.resolve()
    partial = _beside(target)
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise ValueError(f"can't write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """A folder that becomes `path` once it is complete. Nothing may be there yet."""
    _require_folder_for(path)
    target = path.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ValueError(f"{path} exists and is not an empty folder; choose another output")
    if target == Path.cwd():
        raise ValueError("the output would replace the current folder; name a new one in it")
    partial = _beside(target)
    try:
        partial.mkdir()
        yield partial
        partial.replace(target)
    except OSError as error:
        raise ValueError(f"can't write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _require_folder_for(path: Path) -> None:
    if not (folder := path.resolve().parent).is_dir():
        raise ValueError(f"can't write {path}: there is no folder {folder}")


def _beside(target: Path) -> Path:
    return target.with_name(f".opyard-{secrets.token_hex(8)}.partial")
