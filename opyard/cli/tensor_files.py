"""Reads and writes tensors in the format that a file's name gives."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..registry import Array
from ..registry.core.errors import nearest
from ..writing import whole_file
from . import numpy_files, safetensors_files
from .text import some_of


class Format(NamedTuple):
    names: Callable[[Path], list[str]]
    read: Callable[[Path, str], Array]
    write: Callable[[BinaryIO, Mapping[str, Array]], None]


_FORMATS = {
    ".npy": Format(numpy_files.npy_names, numpy_files.read_npy, numpy_files.write_npy),
    ".npz": Format(numpy_files.npz_names, numpy_files.read_npz, numpy_files.write_npz),
    ".safetensors": Format(
        safetensors_files.names, safetensors_files.read, safetensors_files.write
    ),
}


class TensorFile(Mapping[str, Array]):
    """The tensors of a file, each read only when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self._format = path, _format_of(path)
        if not path.is_file():
            raise ValueError(f"{path} is not a file" if path.exists() else f"{path}: no such file")
        with self._reading():
            self._names = self._format.names(path)
        if not self._names:
            raise ValueError(f"{path} holds no tensor")

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            hint = nearest(name, self._names)
            raise ValueError(f"{self.path} holds {some_of(self._names)}, not {name!r}.{hint}")
        with self._reading():
            return self._format.read(self.path, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A damaged file gets many kinds from the three libraries.
            raise ValueError(f"can't read {self.path} as {self.path.suffix}: {error}") from error


def split_key(text: str) -> tuple[Path, str | None]:
    """FILE or FILE:KEY. Either part may hold a colon, so a file that exists is preferred."""
    colons = [index for index, character in enumerate(text) if character == ":"]
    splits = [*((Path(text[:at]), text[at + 1 :]) for at in colons), (Path(text), None)]
    named = [split for split in splits if split[0].suffix.lower() in _FORMATS]
    existing = [split for split in reversed(named) if os.path.isfile(split[0])]
    return (existing or named or splits[-1:])[0]


def is_tensor_file(text: str) -> bool:
    """Whether FILE or FILE:KEY names a file that exists, in one of the formats."""
    path, _ = split_key(text)
    return path.suffix.lower() in _FORMATS and os.path.isfile(path)


def check_room(path: Path, names: tuple[str, ...]) -> None:
    """Refuse a file of a format that can't take these tensors."""
    if _format_of(path) is _FORMATS[".npy"] and len(names) > 1:
        raise ValueError(f".npy holds one tensor; use .npz or .safetensors for {', '.join(names)}")


def write_tensors(path: Path, tensors: Mapping[str, Array]) -> None:
    with whole_file(path) as file:
        _format_of(path).write(file, tensors)


def _format_of(path: Path) -> Format:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path}: a tensor file's name must end in .npy, .npz or .safetensors")
    return _FORMATS[path.suffix.lower()]
