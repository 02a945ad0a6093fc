"""Host arrays from and for other libraries, none of which is ever imported."""

from typing import Any

import numpy as np

from ..core.dtypes import as_dtype, dtype_name, holds_numbers
from ..core.errors import DeviceError
from ..core.spec import Array
from .dlpack import Exported, has_type_code, import_tensor

# The DLDeviceTypes that the CPU can address: its own memory, and that pinned for CUDA or ROCm.
_HOST_MEMORY = (1, 3, 11)


def as_host_array(value: Any, name: str) -> Array:
    """A plain ndarray in native byte order, sharing the value's memory where it can."""
    if is_foreign(value):
        return _borrow(_resolved(value), name)
    # Asking np.ma would import it for everyone.
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; use .filled()")
    array = np.asarray(value)
    if not holds_numbers(array.dtype):
        kind = f"an array of {array.dtype}" if array is value else type(value).__name__
        raise TypeError(f"{name} must be an array of numbers, not {kind}")
    if array.dtype.isnative:
        return array
    return array.byteswap().view(as_dtype(array.dtype))


def as_target(value: Any, name: str) -> Array:
    """An ndarray through which another library's tensor can be written, unless it is read-only."""
    if _resolved(value) is not value:
        raise ValueError(f"{name} is a negated or conjugated view, which can't be written to")
    return _borrow(value, name)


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


def _resolved(tensor: Any) -> Any:
    """PyTorch negates and conjugates by setting a flag, which DLPack doesn't carry."""
    flagged = hasattr(tensor, "is_neg") and (tensor.is_neg() or tensor.is_conj())
    return tensor.resolve_conj().resolve_neg() if flagged else tensor


def _borrow(tensor: Any, name: str) -> Array:
    # PyTorch's attribute is twenty times quicker than the protocol's question.
    if getattr(tensor, "is_cpu", None) is not True:
        _require_host_memory(tensor, name)
    dtype = getattr(tensor, "dtype", None)
    if isinstance(dtype, np.dtype) and not has_type_code(dtype):
        return _unpacked(tensor)
    try:
        return import_tensor(tensor)
    except (BufferError, RuntimeError) as error:
        raise ValueError(f"{name} can't be shared with NumPy: {error}") from error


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
