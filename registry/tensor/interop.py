"""Host arrays from and for other libraries, none of which is ever imported."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.dtypes import as_dtype, dtype_name, holds_numbers
from ..core.errors import DeviceError
from ..core.spec import Array, layout_of
from ..core.strides import extent
from .dlpack import Exported, has_type_code, import_tensor
from .torch_tensors import (
    borrow_torch,
    forbid_torch_resizing,
    is_torch_type,
    note_torch_write,
    require_torch_writable,
)

# The DLDeviceTypes that the CPU can address: its own memory, and that pinned for CUDA or ROCm.
_HOST_MEMORY = (1, 3, 11)
_PYTHON_NUMBERS = frozenset({bool, int, float, complex})
# This is NumPy's limit, so it refuses a list that is nested more deeply.
_MOST_DIMENSIONS = 64


def as_host_array(value: Any, name: str) -> Array:
    """A plain ndarray in native byte order, sharing the value's memory where it can."""
    if is_foreign(value):
        return host_array_reader(type(value))(value, name)
    array = np.asanyarray(with_host_arrays(value, name))
    if array is not value and not holds_numbers(array.dtype):
        raise TypeError(f"{name} must be an array of numbers, not {type(value).__name__}")
    require_plain_numbers(array, name)
    array = np.asarray(array)
    if array.dtype.isnative:
        return array
    return array.byteswap().view(as_dtype(array.dtype))


def require_plain_numbers(array: Array, name: str) -> None:
    """Refuse an array of objects, text or times, and one with a mask."""
    # Asking np.ma would import it for everyone.
    if hasattr(array, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; use .filled()")
    if not holds_numbers(array.dtype):
        raise TypeError(f"{name} must be an array of numbers, not an array of {array.dtype}")


def with_host_arrays(value: Any, name: str, depth: int = 0) -> Any:
    """A nested list with each tensor in it read as `as_host_array` reads it. All else is kept.

    NumPy would drop a mask, and would read a torch tensor that has no memory.
    """
    if not isinstance(value, list | tuple):
        is_tensor = depth and (is_foreign(value) or isinstance(value, np.ndarray))
        return as_host_array(value, name) if is_tensor else value
    if depth > _MOST_DIMENSIONS or _PYTHON_NUMBERS.issuperset(map(type, value)):
        return value
    return [with_host_arrays(entry, name, depth + 1) for entry in value]


def host_array_reader(kind: type) -> Callable[[Any, str], Array]:
    """What `as_host_array` does with values of one type."""
    if is_torch_type(kind):
        return borrow_torch
    return (
        _borrow
        if hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray)
        else as_host_array
    )


def borrow_for_writing(value: Any, name: str) -> Array:
    """An ndarray through which another library's tensor can be written, unless it is read-only."""
    if is_torch_type(type(value)):
        require_torch_writable(value, name)
    return as_host_array(value, name)


def lasting_host_array(value: Any, name: str) -> Array:
    """`as_host_array`, for an array that the caller may keep while it goes on using the tensor."""
    array = as_host_array(value, name)
    if is_torch_type(type(value)) and array.size:
        forbid_torch_resizing(value)
    return array


def note_write(value: Any) -> None:
    """Tell a tensor's library that it is being overwritten, so that autograd notices."""
    if is_torch_type(type(value)):
        note_torch_write(value)
    elif hasattr(value, "_bump_inplace_version"):  # It is Paddle's.
        value._bump_inplace_version()


def is_foreign(value: Any) -> bool:
    """Whether this is another library's tensor."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray)


def to_dlpack(array: Any) -> Exported:
    """Offer a host array to another library's `from_dlpack`, without a copy.

    Unlike the array itself, this works for bfloat16 and the 8-bit floats:
    `torch.from_dlpack(oy.to_dlpack(result))`.
    """
    if not isinstance(array, np.ndarray | np.generic):
        raise TypeError(
            f"to_dlpack takes one NumPy array, not {type(array).__name__}. Pass an op's outputs "
            "one at a time, and bring a DeviceArray back with oy.to_host first."
        )
    array = as_host_array(array, "to_dlpack: the array")
    if not has_type_code(array.dtype):
        raise TypeError(
            f"to_dlpack: DLPack has no type for {dtype_name(array.dtype)} as NumPy stores it; "
            "pass array.view(np.uint8) to share its codes"
        )
    # PyTorch ends the whole process on meeting one.
    if any(stride < 0 for stride in array.strides):
        raise ValueError("to_dlpack: other libraries can't take negative strides; pass a copy")
    return Exported(array)


def _borrow(tensor: Any, name: str) -> Array:
    _require_host_memory(tensor, name)
    dtype = getattr(tensor, "dtype", None)
    if isinstance(dtype, np.dtype) and not has_type_code(dtype):
        return _unpacked(tensor)
    try:
        array = import_tensor(tensor)
        _require_own_memory(tensor, array)
    except (BufferError, RuntimeError) as error:
        raise ValueError(f"{name} can't be shared with NumPy: {error}") from error
    return array


def _require_own_memory(tensor: Any, array: Array) -> None:
    """Paddle can release a tensor's memory, and then still hands over null plus the offset."""
    if array.size and hasattr(tensor, "_holder_size"):
        covered = tensor._offset() + extent(layout_of(array))[1]
        if not tensor._is_initialized() or covered > tensor._holder_size():
            raise BufferError("it has no memory of its own")


def _require_host_memory(tensor: Any, name: str) -> None:
    if not hasattr(tensor, "__dlpack_device__"):
        raise TypeError(f"{name} has no memory; a traced value must go through a callback")
    try:
        device_type = tensor.__dlpack_device__()[0]
    except (BufferError, RuntimeError, ValueError):  # sharded, or on a device unknown to DLPack
        device_type = None
    if device_type not in _HOST_MEMORY:
        raise DeviceError(
            f"{name} is not in host memory. Copy it there first, with tensor.cpu() or "
            "jax.device_get(array)."
        )


def _unpacked(tensor: Any) -> Array:
    """JAX stores several 4-bit elements to a byte, so these alone are copied."""
    array = np.asarray(tensor).view()
    array.flags.writeable = False
    return array
