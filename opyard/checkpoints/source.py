"""Finds a checkpoint's files, and checks that they agree with each other."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypeAlias

from .errors import CheckpointError, reading
from .headers import read_header
from .tensors import StoredTensor

CONFIG = "config.json"
INDEX = "model.safetensors.index.json"
_SINGLE_FILE = "model.safetensors"
_LARGEST_JSON = 64 << 20
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")

# The files that are copied: those of the tokenizer and the processors, the card and the licence.
_COPIED = (
    *("*.json", "*.txt", "*.model", "*.model.v*", "*.tiktoken", "*.spm", "*.jinja", "*.py"),
    *("*.md", "LICENSE*", "NOTICE*"),
)
# These describe the source's weights, and would be wrong beside the new ones.
_NOT_COPIED = (CONFIG, "*.index.json", "hf_quant_config.json", "quantiz*_config.json", ".*")
_TEMPLATES = "additional_chat_templates"

ConfigCheck: TypeAlias = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class Checkpoint:
    """A model's folder, its config, and its tensors in the order of the files."""

    folder: Path
    config: dict[str, Any]
    tensors: dict[str, StoredTensor]


def open_checkpoint(
    model: str | os.PathLike[str], check: ConfigCheck = lambda config: None
) -> Checkpoint:
    """Read the config and the headers of a folder, or of a model on Hugging Face.

    `check` may refuse a model by its config, before any weights are downloaded.
    """
    folder = _folder_of(model, check).resolve()
    if (folder / INDEX).exists():
        tensors = _read_shards(folder)
    elif (folder / _SINGLE_FILE).exists():
        tensors = {each.name: each for each in read_header(_file(folder / _SINGLE_FILE))}
    else:
        raise CheckpointError(
            f"{model} has neither {_SINGLE_FILE} nor {INDEX}; only safetensors files are read, "
            "and nothing is unpickled"
        )
    if not tensors:
        raise CheckpointError(f"{model} holds no tensors")
    return Checkpoint(folder, _read_json(folder / CONFIG), tensors)


def other_files(checkpoint: Checkpoint) -> tuple[list[Path], list[Path]]:
    """The files to copy, and those that are left behind because they link to some other place.

    A link may lead into the folder, into Hugging Face's cache, or to where the weights are kept.
    Any other could bring a private file into a checkpoint that is then published.
    """
    folder = checkpoint.folder
    with reading(folder):
        found = sorted([*folder.iterdir(), *folder.glob(f"{_TEMPLATES}/*.jinja")])
    homes = {path.resolve().parent for path in {each.path for each in checkpoint.tensors.values()}}
    copied: list[Path] = []
    foreign: list[Path] = []
    for path in found:
        if not _matches(path, _COPIED) or _matches(path, _NOT_COPIED):
            continue
        if not os.path.exists(path):
            raise CheckpointError(f"{path} is a broken link; restore its file, or remove it")
        if path.is_file():
            real = path.resolve()
            near = real.is_relative_to(folder) or real.parent in homes or "blobs" in real.parts[-3:]
            (copied if near else foreign).append(path)
    return copied, foreign


def _matches(path: Path, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(path.name.lower(), pattern.lower()) for pattern in patterns)


def _folder_of(model: str | os.PathLike[str], check: ConfigCheck) -> Path:
    path = Path(model).expanduser()
    if not os.fspath(model):
        raise CheckpointError("the model's name is empty")
    if path.is_dir():
        return path
    if path.exists():
        raise CheckpointError(f"{model} is a file; give the folder that holds it and its {CONFIG}")
    if not isinstance(model, str) or not _HUB_NAME.fullmatch(model):
        raise CheckpointError(f"{model}: no such folder")
    return _download(model, check)


def _download(name: str, check: ConfigCheck) -> Path:
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise CheckpointError(
            f"{name} is not a folder, and a download needs huggingface_hub. "
            'Install it from a checkout of opyard with: pip install ".[hub]"'
        ) from None

    def fetch(wanted: list[str], unwanted: list[str]) -> Path:
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=unwanted))

    try:
        folder = fetch(list(_COPIED), ["*/*"])
        check(_read_json(folder / CONFIG))
        # A repository may hold its weights twice, so the index says which files to fetch.
        index = folder / INDEX
        shards = sorted(set(_weight_map(index).values())) if index.exists() else [_SINGLE_FILE]
        return fetch([*shards, f"{_TEMPLATES}/*.jinja"], [])
    except CheckpointError:
        raise
    except Exception as error:  # The client's errors have no common base.
        reason = str(error).strip().partition("\n")[0]
        raise CheckpointError(
            f"{name} is not a folder, and Hugging Face did not give it: {reason}"
        ) from error


def _file(path: Path) -> Path:
    """Refuse what is absent, and a pipe or a device, whose reading might never end."""
    with reading(path):
        if not path.is_file():
            raise CheckpointError(f"{path} is {'not a plain file' if path.exists() else 'missing'}")
    return path


def _read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        if _file(path).stat().st_size > _LARGEST_JSON:
            raise CheckpointError(f"{path} is larger than the limit of {_LARGEST_JSON:,} bytes")
        data = path.read_bytes()
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise CheckpointError(f"{path} must hold a JSON object")
    return content


def _weight_map(index: Path) -> dict[str, str]:
    weight_map = _read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not all(type(x) is str for x in weight_map.values()):
        raise CheckpointError(f"{index} has no weight_map from tensors to file names")
    for file in set(weight_map.values()):
        if re.search(r"[/\\:\0]", file):
            raise CheckpointError(f"{index} points outside its folder, to {file}")
        if not file.endswith(".safetensors"):
            raise CheckpointError(f"{index} names {file}, which is not a .safetensors file")
    return weight_map


def _read_shards(folder: Path) -> dict[str, StoredTensor]:
    weight_map = _weight_map(folder / INDEX)
    files = sorted(set(weight_map.values()))
    if _SINGLE_FILE not in files and (folder / _SINGLE_FILE).exists():
        raise CheckpointError(
            f"{folder} has both {_SINGLE_FILE} and an index of other files; remove the stale one"
        )
    tensors = {}
    for file in files:
        for tensor in read_header(_file(folder / file)):
            if (listed := weight_map.get(tensor.name)) != file:
                claim = f"puts it in {listed}" if listed else "does not list it"
                raise CheckpointError(f"{folder / file} holds {tensor.name}, but the index {claim}")
            tensors[tensor.name] = tensor
    for name in weight_map:
        if name not in tensors:
            raise CheckpointError(
                f"{folder / weight_map[name]} lacks {name}, which the index lists"
            )
    return tensors
