"""Keeps compiled code on disk between processes. Any failure only means compiling again.

An entry is a file that holds a checksum and then the value. It is written under a temporary name
and renamed, so processes need no lock.
"""

import hashlib
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_FORMAT_FOLDER = "opyard-kernels-1"
# Entries are spread over subfolders that are trimmed one at a time, so trimming stays quick.
_SUBFOLDERS = 64
MOST_BYTES = 256 << 20
_DISK_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read(key: bytes) -> bytes | None:
    """The value that was written for this key, if it is intact and nobody else could change it."""
    with suppress(OSError):
        path = _path_of(key)
        if _are_private_folders(path) and _is_private(path.stat()):
            with path.open("rb") as file:
                # The file may have been swapped since the first look.
                stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
            checksum, value = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(key, value):
                return value
    return None


def write(key: bytes, value: bytes) -> None:
    with suppress(OSError):
        path = _path_of(key)
        path.parent.parent.mkdir(0o755, parents=True, exist_ok=True)
        if _is_private(path.parent.parent.stat()):
            path.parent.mkdir(0o755, exist_ok=True)
        if _are_private_folders(path):
            _replace(path, _checksum(key, value) + value)
            _trim(path.parent)


def _path_of(key: bytes) -> Path:
    folder = os.environ.get("NUMBA_CACHE_DIR") or _user_cache_folder()
    return Path(folder, _FORMAT_FOLDER, str(key[0] % _SUBFOLDERS), key.hex())


def _user_cache_folder() -> Path:
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    for folder in (os.environ.get(variable, ""), os.path.expanduser("~/.cache")):
        if Path(folder).is_absolute():
            return Path(folder)
    raise FileNotFoundError("This user has no home folder")


def _checksum(key: bytes, value: bytes) -> bytes:
    return hashlib.sha256(key + value).digest()


def _are_private_folders(entry: Path) -> bool:
    return all(_is_private(folder.stat()) for folder in entry.parents[:2])


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write there. Windows has no such bits to read."""
    if sys.platform == "win32":
        return True
    others_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (0, os.geteuid()) and not others_write


def _replace(path: Path, content: bytes) -> None:
    temporary = path.with_name(f"{os.urandom(8).hex()}.partial")
    try:
        temporary.touch(0o644, exist_ok=False)
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _trim(subfolder: Path) -> None:
    """Delete the entries that were used longest ago, until the subfolder is within its share."""
    entries = []
    for entry in list(os.scandir(subfolder)):
        with suppress(FileNotFoundError):
            status = entry.stat()
            last_use = max(status.st_atime, status.st_mtime)
            entries.append((last_use, max(status.st_size, _DISK_BLOCK_BYTES), entry.path))
    room = MOST_BYTES // _SUBFOLDERS
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            Path(path).unlink(missing_ok=True)
