"""NumPy's .npy and .npz files.

These formats can't name the dtypes of ml_dtypes. Such a tensor is stored as a record of one
unsigned field, which is named after the dtype.
"""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from ..ops.formats import BFLOAT16, FLOAT_FORMATS, INTEGER_FORMATS, bits_dtype
from ..registry import OPAQUE_DTYPES, Array, dtype_name

_RECORDS = {
    dtype: np.dtype([(dtype_name(dtype), bits_dtype(dtype))])
    for dtype in (*FLOAT_FORMATS, *INTEGER_FORMATS)
    if dtype.type.__module__ != "numpy"
}
# `np.save` writes bfloat16 as two opaque bytes, and writes nothing else so.
_DTYPES = {np.dtype("V2"): BFLOAT16, **{record: dtype for dtype, record in _RECORDS.items()}}


def npy_names(path: Path) -> list[str]:
    return [path.stem]


def read_npy(path: Path, _name: str) -> Array:
    with path.open("rb") as file:
        return _read_array(file)


def write_npy(file: IO[bytes], tensors: Mapping[str, Array]) -> None:
    (tensor,) = tensors.values()
    stored = tensor.view(_RECORDS[tensor.dtype]) if tensor.dtype in _RECORDS else tensor
    npy.write_array(file, stored, allow_pickle=False)


def npz_names(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz(path: Path, name: str) -> Array:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        return _read_array(file)


def write_npz(file: BinaryIO, tensors: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, tensor in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, {name: tensor})


def _read_array(file: IO[bytes]) -> Array:
    try:
        array: Array = npy.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            raise ValueError("it holds pickled objects, which opyard never loads") from None
        if "f1'" in str(error):
            raise ValueError(
                "NumPy can't read back the float8_e5m2 that it saves. Use .safetensors, or save "
                ".view(np.uint8) and pass --view TENSOR=float8_e5m2"
            ) from None
        raise
    if array.dtype.names is not None and array.dtype not in (*_DTYPES, *OPAQUE_DTYPES.values()):
        raise ValueError(f"it holds records of {array.dtype}, not numbers")
    return array.view(_DTYPES.get(array.dtype, array.dtype))
