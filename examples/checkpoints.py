"""Finds a model's safetensors files, and reads their matrices one at a time."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, about bfloat16)
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

_INDEX = "model.safetensors.index.json"


class CheckpointError(Exception):
    """The model cannot be found or read."""


class Checkpoint(NamedTuple):
    """The names of the matrices in each file, and how many other tensors there are."""

    names: dict[Path, list[str]]
    weights: int
    others: int

    def matrices(self) -> Iterator[tuple[str, NDArray[Any]]]:
        for path, names in self.names.items():
            with _opened(path) as file:
                for name in names:
                    yield name, file.get_tensor(name)


def open_checkpoint(model: str) -> Checkpoint:
    """Read the headers. A matrix is a 16- or 32-bit float tensor with two or three axes."""
    names: dict[Path, list[str]] = {}
    weights = others = 0
    for path in _files(model):
        with _opened(path) as file:
            for name in file.offset_keys():
                header = file.get_slice(name)
                shape, is_float = header.get_shape(), header.get_dtype() in ("F16", "BF16", "F32")
                if is_float and len(shape) in (2, 3) and 0 not in shape:
                    names.setdefault(path, []).append(name)
                    weights += math.prod(shape)
                else:
                    others += 1
    if not names:
        raise CheckpointError(f"{model} holds no float16, bfloat16 or float32 matrix")
    return Checkpoint(names, weights, others)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise CheckpointError(f"cannot read {path} as safetensors: {error}") from None


def _files(model: str) -> list[Path]:
    path = Path(model).expanduser()
    if not path.exists():
        if path.is_absolute() or path.suffix.lower() in (".safetensors", ".json"):
            raise CheckpointError(f"{model}: no such file or folder")
        path = _download(model)
    if path.is_dir() and (path / _INDEX).exists():
        path /= _INDEX
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix.lower() == ".safetensors")
    return _shards(path) if path.suffix.lower() == ".json" else [path]


def _shards(index: Path) -> list[Path]:
    try:
        names = set(json.loads(index.read_bytes())["weight_map"].values())
        return sorted(index.parent / name for name in names)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{index} is not an index of shards: {error!r}") from None


def _download(name: str) -> Path:
    # Imported here, so that local files need neither the package nor a network.
    from huggingface_hub import snapshot_download

    patterns = ["model.safetensors", "model-*.safetensors", _INDEX]
    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise CheckpointError(
            f"{name} is no local path, and Hugging Face did not give it: {reason}"
        ) from None
