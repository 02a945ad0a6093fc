"""DLPack for the narrow floats, which NumPy refuses in both directions before version 2.5.

NumPy does the exchange and looks after the memory, taking these floats for unsigned integers of
the same width. All that is done here is to change the type code in the capsule on its way through.
"""

import ctypes
from typing import Any

import numpy as np

from ..core.dtypes import DType, as_dtype
from ..core.spec import Array

# DLDataTypeCode, from dlpack.h.
_UNSIGNED = 1
_NARROW_FLOATS = {
    4: as_dtype("bfloat16"),
    7: as_dtype("float8_e3m4"),
    8: as_dtype("float8_e4m3"),
    9: as_dtype("float8_e4m3b11fnuz"),
    10: as_dtype("float8_e4m3fn"),
    11: as_dtype("float8_e4m3fnuz"),
    12: as_dtype("float8_e5m2"),
    13: as_dtype("float8_e5m2fnuz"),
    14: as_dtype("float8_e8m0fnu"),
}
_CODES = {dtype: code for code, dtype in _NARROW_FLOATS.items()}


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, which is also the start of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    """The start of a DLManagedTensorVersioned, of major version 1."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own, since those on ctypes.pythonapi are shared with every other library.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: Any) -> _Tensor:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address)
    managed = _VersionedTensor.from_address(address)
    # Another major version may lay out everything after the deleter differently.
    if name != b"dltensor_versioned" or managed.major != 1:
        raise BufferError("its capsule is not of DLPack 0 or 1")
    tensor: _Tensor = managed.tensor
    return tensor


def has_type_code(dtype: DType) -> bool:
    """Whether DLPack can describe this dtype. It packs the types of fewer than 8 bits; we don't."""
    return dtype in _CODES or issubclass(dtype.type, np.number | np.bool)


class _Incoming:
    """Another library's tensor as NumPy will accept it. `dtype` is set if it was relabelled."""

    __slots__ = ("dtype", "source")

    def __init__(self, source: Any) -> None:
        self.source = source

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        self.dtype = _NARROW_FLOATS.get(tensor.code)
        if self.dtype is not None:
            tensor.code = _UNSIGNED
        return capsule


def import_tensor(source: Any) -> Array:
    """An ndarray over the memory of a tensor that is on the host."""
    incoming = _Incoming(source)
    array = np.from_dlpack(incoming)
    # Given a null pointer, NumPy allocates, and would hand us uninitialised values.
    if array.flags.owndata and array.size:
        raise BufferError("it has no memory of its own; make a plain, dense tensor of it first")
    return array if incoming.dtype is None else array.view(incoming.dtype)


class Exported:
    """An array that any library's `from_dlpack` can take, as often as it likes."""

    def __init__(self, array: Array) -> None:
        self._code = _CODES.get(array.dtype)
        self._array = array if self._code is None else array.view(f"u{array.itemsize}")

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        if self._code is not None:
            _tensor_in(capsule).code = self._code
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()
