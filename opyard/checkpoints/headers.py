"""The headers of safetensors files.

The safetensors library checks each header. It can neither give NumPy an FP8 tensor nor write a file
in pieces, so the data itself is read and written by `tensors.py`.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from .. import Spec, as_dtype
from .errors import CheckpointError, reading
from .tensors import StoredTensor

_LENGTH_BYTES = 8
# This is room for about 200,000 tensors in one file.
_LONGEST_HEADER = 32 << 20
_MOST_DIMENSIONS = 8

# The dtypes that the library reads and writes, by their codes in a header.
DTYPES = {
    code: as_dtype(name)
    for code, name in {
        "BOOL": "bool",
        **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "BF16": "bfloat16",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E5M2": "float8_e5m2",
        "F8_E8M0": "float8_e8m0fnu",
    }.items()
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def read_header(path: Path) -> list[StoredTensor]:
    """The tensors of a file in the order of their data, if the header describes the whole file."""
    with reading(path), path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if length > _LONGEST_HEADER:
            raise CheckpointError(
                f"{path} is not a usable safetensors file: its header claims {length:,} bytes, "
                f"and the limit is {_LONGEST_HEADER:,}"
            )
        try:
            with safe_open(path, framework="np") as checked:
                names = checked.offset_keys()
        except SafetensorError as error:
            raise CheckpointError(f"{path} is truncated or damaged: {error}") from None
        header = json.loads(file.read(length))
    return [_stored(name, header[name], path, _LENGTH_BYTES + length) for name in names]


def _stored(name: str, entry: Mapping[str, Any], path: Path, data_start: int) -> StoredTensor:
    if not isinstance(entry, dict) or len(entry["shape"]) > _MOST_DIMENSIONS:
        raise CheckpointError(f"{path} is damaged: the entry for {name} describes no usual tensor")
    if entry["dtype"] not in DTYPES:
        raise CheckpointError(f"can't read {entry['dtype']}, the dtype of {name} in {path}")
    offset = data_start + entry["data_offsets"][0]
    return StoredTensor(name, DTYPES[entry["dtype"]], tuple(entry["shape"]), path, offset)


def lay_out(path: Path, specs: Mapping[str, Spec]) -> tuple[bytes, dict[str, StoredTensor]]:
    """The header of a new file, and the place of each tensor in it."""
    entries: dict[str, Any] = {}
    end = 0
    # With the widest dtypes first, every tensor is aligned.
    for name, spec in sorted(specs.items(), key=lambda item: -item[1].dtype.itemsize):
        start, end = end, end + spec.nbytes
        entries[name] = {
            "dtype": _CODES[spec.dtype],
            "shape": spec.shape,
            "data_offsets": (start, end),
        }
    text = json.dumps({"__metadata__": {"format": "pt"}, **entries}, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    header = len(text).to_bytes(_LENGTH_BYTES, "little") + text
    return header, {name: _stored(name, each, path, len(header)) for name, each in entries.items()}
