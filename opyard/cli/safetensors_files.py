"""Safetensors files. A dtype that the format lacks is stored as U8, and named in the metadata."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from ..checkpoints.headers import DTYPES
from ..ops.formats import E2M1, UINT8
from ..registry import Array, DType, as_dtype, dtype_name

_VERSION_KEY, _VERSION = "opyard.version", "1"
_DTYPE_KEY = "opyard.dtype.{}"
_LENGTH_BYTES = 8

# These three are read, but never written.
_READ = {
    **DTYPES,
    "F8_E4M3FNUZ": as_dtype("float8_e4m3fnuz"),
    "F8_E5M2FNUZ": as_dtype("float8_e5m2fnuz"),
    "C64": as_dtype("complex64"),
}


def names(path: Path) -> list[str]:
    """The names of the tensors. The library checks the header against the file's length."""
    with safetensors.safe_open(path, framework="np") as file:
        return list(file.keys())


def read(path: Path, name: str) -> Array:
    """One tensor of a file that `names` has accepted. The library can't give NumPy most dtypes."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
        entry = header[name]
        start, stop = entry["data_offsets"]
        data = np.fromfile(file, UINT8, stop - start, offset=start)
    if entry["dtype"] == "F4":
        return np.stack([data & 0xF, data >> 4], axis=1).view(E2M1).reshape(entry["shape"])
    dtype = _dtype(name, entry["dtype"], header.get("__metadata__") or {})
    if data.size != math.prod(entry["shape"]) * dtype.itemsize:
        raise ValueError(f"its metadata calls {name} {dtype_name(dtype)}, which has another size")
    return data.view(dtype).reshape(entry["shape"])


def write(file: BinaryIO, tensors: Mapping[str, Array]) -> None:
    stored, metadata = {}, {_VERSION_KEY: _VERSION}
    for name, tensor in tensors.items():
        stored[name] = np.asarray(tensor, order="C")
        if tensor.dtype not in DTYPES.values():
            if tensor.itemsize > 1:
                raise ValueError(f".safetensors can't hold {tensor.dtype}; use .npz")
            stored[name] = stored[name].view(UINT8)
            metadata[_DTYPE_KEY.format(name)] = dtype_name(tensor.dtype)
    file.write(safetensors.numpy.save(stored, metadata))


def _dtype(name: str, stored: str, metadata: Mapping[str, Any]) -> DType:
    if (version := metadata.get(_VERSION_KEY, _VERSION)) != _VERSION:
        raise ValueError(
            f"it has version {version} of opyard's metadata, and this reads {_VERSION}"
        )
    if stored not in _READ:
        raise ValueError(f"opyard can't read {stored}, the dtype of {name}")
    return as_dtype(metadata.get(_DTYPE_KEY.format(name), _READ[stored]))
