"""PyTorch's CPU tensors as ndarrays, without importing PyTorch.

They are read directly, because DLPack takes several times as long as a small op, and hands over
an address without asking whether the tensor has any memory there.
"""

import ctypes
import sys
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ..core.dtypes import DType, as_dtype
from ..core.errors import DeviceError
from ..core.spec import Array, Layout, Shape
from ..core.strides import extent


class _Memory(ctypes.c_char * (sys.maxsize >> 1)):  # type: ignore[misc]
    """The memory from an address on, which keeps the storage that owns it alive."""

    __slots__ = ("storage",)


def is_torch_type(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return issubclass(kind, getattr(torch, "Tensor", ()))


def borrow_torch(tensor: Any, name: str) -> Array:
    """An ndarray over a tensor's memory, or over a copy if it is lazily negated or conjugated."""
    if not tensor.is_cpu:
        raise DeviceError(f"{name} is not in host memory. Copy it there first, with tensor.cpu().")
    try:
        if tensor.requires_grad:
            raise BufferError("it needs a gradient; use tensor.detach()")
        dtype = _numpy_dtype(tensor.dtype)
        if tensor.is_neg() or (dtype.kind == "c" and tensor.is_conj()):
            tensor = tensor.resolve_conj().resolve_neg()
        shape, strides, covered = _geometry(tensor.shape, tensor.stride(), dtype)
        storage, start = tensor.untyped_storage(), tensor.storage_offset() * dtype.itemsize
        if covered == 0:
            return np.empty(shape, dtype)
        # A FakeTensor says that it is on the CPU, and warns when it is asked for an address.
        is_fake = type(tensor).__name__ != "Tensor" and storage.device.type != "cpu"
        if is_fake or start + covered > storage.nbytes() or not (address := storage.data_ptr()):
            raise BufferError("it has no memory of its own; make a plain, dense tensor of it first")
    except BufferError as error:
        raise ValueError(f"{name} can't be shared with NumPy: {error}") from None
    except RuntimeError as error:
        raise ValueError(
            f"{name} can't be shared with NumPy: make a plain, strided tensor of it ({error})"
        ) from None
    memory = _Memory.from_address(address)
    memory.storage = storage
    return np.ndarray(shape, dtype, memory, start, strides)


def forbid_torch_resizing(tensor: Any) -> None:
    """Resizing would free the memory under an ndarray. `Tensor.numpy` is what can forbid it."""
    torch = sys.modules["torch"]
    torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage()).numpy()


def require_torch_writable(tensor: Any, name: str) -> None:
    """Refuse a tensor that means more than the values in its memory."""
    if tensor.is_neg() or tensor.is_conj():
        raise ValueError(f"{name} is a negated or conjugated view, which can't be written to")
    if sys.modules["torch"].autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} has a forward-mode gradient, which a write would leave wrong")


def note_torch_write(tensor: Any) -> None:
    """Make a backward pass that has saved the tensor's old values raise, as `mul_` would."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


@cache
def _numpy_dtype(dtype: Any) -> DType:
    try:
        found = as_dtype(str(dtype).removeprefix("torch."))
    except TypeError:
        raise BufferError(f"NumPy has no {dtype}; use tensor.view(torch.uint8)") from None
    # PyTorch does not say how it stores integers of fewer than 8 bits.
    if found.kind == "V" and "int" in found.name:
        raise BufferError(f"{dtype} has no known layout; use tensor.view(torch.uint8)")
    return found


@lru_cache(maxsize=1024)
def _geometry(shape: Shape, steps: Shape, dtype: DType) -> tuple[Shape, Shape, int]:
    """A tensor's shape, its strides in bytes, and how many bytes it covers."""
    layout = Layout(shape, dtype, [step * dtype.itemsize for step in steps])
    return layout.shape, layout.strides, extent(layout)[1]
