"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# The signals that end a process unless it handles them. Windows has few of them.
_FATAL = (
    "SIGTERM",
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGBREAK",
    "SIGALRM",
    "SIGXCPU",
    "SIGUSR1",
    "SIGUSR2",
)
# What is being written, and the ID of the process that writes it.
_partials: dict[Path, int] = {}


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


def check_output_folder(path: Path) -> None:
    """Refuse, before any work is done, a folder that `whole_folder` can't write."""
    _require_folder_for(path)
    target = path.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ValueError(f"{path} exists and is not an empty folder; choose another output")
    if target == Path.cwd():
        raise ValueError("the output would replace the current folder; name a new one in it")
    if os.path.ismount(target):
        raise ValueError(f"{path} is a mount point, which can't be replaced; name a folder in it")


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what that links to, once it is complete."""
    target = path.resolve()
    with _partial_beside(path) as partial:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """A folder that becomes `path` once it is complete. At most an empty folder may be there."""
    check_output_folder(path)
    target = path.resolve()
    with _partial_beside(path) as partial:
        partial.mkdir()
        if target.exists():
            shutil.copymode(target, partial)
        yield partial
        if target.exists():
            target.rmdir()  # On Windows, a rename replaces no folder, not even an empty one.
        partial.rename(target)


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    """A hidden name to write under. What is left there is removed, however the writing ends."""
    partial = path.resolve().with_name(f".opyard-{secrets.token_hex(8)}.partial")
    with _fatal_signals_handled():
        try:
            _partials[partial] = os.getpid()
            yield partial
        except OSError as error:
            raise ValueError(f"can't write {path}: {error.strerror or error}") from error
        finally:
            _remove(partial)
            del _partials[partial]


def _remove(partial: Path) -> None:
    try:
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        elif partial.exists():
            partial.unlink()
    except KeyboardInterrupt:  # A large folder takes long enough for a second Ctrl-C.
        _remove(partial)
        raise


@contextmanager
def _fatal_signals_handled() -> Iterator[None]:
    """Only the main thread may set a handler. A signal that the program handles is left to it."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [each for each in signal.Signals if each.name in _FATAL and in_main_thread]
    taken = [each for each in fatal if signal.getsignal(each) is signal.SIG_DFL]
    try:
        for each in taken:
            signal.signal(each, _clean_up_and_end)
        yield
    finally:
        for each in taken:
            if signal.getsignal(each) is _clean_up_and_end:
                signal.signal(each, signal.SIG_DFL)


def _clean_up_and_end(number: int, _frame: object) -> None:
    try:
        for partial, writer in list(_partials.items()):
            if writer == os.getpid():  # A forked child must leave its parent's alone.
                _remove(partial)
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _require_folder_for(path: Path) -> None:
    if not (folder := path.resolve().parent).is_dir():
        raise ValueError(f"can't write {path}: there is no folder {folder}")
