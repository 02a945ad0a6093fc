"""PyTorch's dtypes as NumPy's, and host tensors as ndarrays."""

from typing import Any

import numpy as np
import torch

import opyard as oy

FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
INTEGERS = frozenset({torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})
# The dtypes that opyard's model ops compute with. The others can only be moved.
COMPUTED = FLOATS | INTEGERS | {torch.bool}

_OTHERS = [
    "uint16",
    "uint32",
    "uint64",
    "complex64",
    "complex128",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
]
_SHARED = COMPUTED | {getattr(torch, name) for name in _OTHERS}
_TO_NUMPY = {dtype: oy.as_dtype(str(dtype).removeprefix("torch.")) for dtype in _SHARED}
TO_TORCH = {numpy_dtype: dtype for dtype, numpy_dtype in _TO_NUMPY.items()}


def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    """The same dtype in NumPy, or unsigned integers of its size if NumPy has none."""
    found = _TO_NUMPY.get(dtype)
    return np.dtype(f"u{dtype.itemsize}") if found is None else found


def as_ndarray(tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    """An ndarray on a host tensor's memory, or on a copy if it is lazily conjugated or negated."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    dtype = numpy_dtype(tensor.dtype)
    array: np.ndarray[Any, Any] = tensor.view(_carrier(dtype)).numpy().view(dtype)
    return array


def as_tensor(array: np.ndarray[Any, Any], dtype: torch.dtype) -> torch.Tensor:
    """A host tensor on an ndarray's memory."""
    return torch.from_numpy(array.view(_TO_NUMPY[_carrier(array.dtype)])).view(dtype)


def _carrier(dtype: np.dtype[Any]) -> torch.dtype:
    """A dtype of the same size that PyTorch can exchange with NumPy."""
    return TO_TORCH[dtype if dtype.kind == "c" else np.dtype(f"i{dtype.itemsize}")]
