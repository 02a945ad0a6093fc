"""The ops that make, resize and move tensors, and so are neither recorded nor lowered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import opyard as oy

from ..memory.errors import allocating
from ..memory.layouts import dense_strides, extent, format_strides, repeats_elements
from ..memory.places import place_at
from ..memory.tensors import allocate, on_device, replace_array
from ..memory.transfers import download, upload, upload_into
from ..private import COMPOSITE, Kernel, kernel_on, overload, plain_dispatch
from .handler import make_kernel
from .host import fall_back
from .recording import NeedsValues, current, is_recording

# The CPU's kernels serve for these, since they read and write metadata alone.
_METADATA_ONLY = ("is_set_to", "set_.source_Storage", "set_.source_Tensor")

_COPY, _CLONE, _TO_COPY = map(overload, ["copy_", "clone", "_to_copy"])
_copy_on_device, _clone_on_device, _convert_on_device = map(make_kernel, [_COPY, _CLONE, _TO_COPY])
_set_storage = kernel_on(overload("set_.source_Storage_storage_offset"), "CPU")


def basic_kernels() -> dict[str, Kernel]:
    """The kernels by the names of their overloads."""
    kernels = {name: kernel_on(overload(name), "CPU") for name in _METADATA_ONLY}
    kernels |= {name: _taking_host_indices(name) for name in ("index.Tensor", "_index_put_impl_")}
    return kernels | {
        "empty.memory_format": empty,
        "empty_strided": empty_strided,
        "_efficientzerotensor": torch.zeros,
        "resize_": resize,
        "set_": lambda x: x.set_(x.new_empty(0)),
        "set_.source_Storage_storage_offset": set_storage,
        "copy_": copy,
        "_copy_from": lambda source, target, non_blocking=False: copy(target, source),
        "clone": clone,
        "_to_copy": to_copy,
        "_local_scalar_dense": item,
        "record_stream": lambda x, stream: None,
    }


def empty(size: Sequence[int], memory_format: Any = None, **options: Any) -> Tensor:
    return empty_strided(size, format_strides(size, memory_format), **options)


def empty_strided(
    size: Sequence[int],
    stride: Sequence[int],
    *,
    device: torch.device,
    dtype: torch.dtype | None = None,
    layout: Any = None,
    pin_memory: bool | None = None,
) -> Tensor:
    dtype = dtype or torch.get_default_dtype()
    if pin_memory:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    _check_layout(size, stride, dtype)
    if is_recording(device):
        return current().empty(size, stride, dtype)
    return allocate(place_at(device), size, stride, dtype)


def _check_layout(size: Sequence[int], stride: Sequence[int], dtype: torch.dtype) -> None:
    if len(size) != len(stride) or min([0, *size, *stride]) < 0 or extent(size, stride) >> 56:
        torch.empty_strided(size, stride, dtype=dtype, device="cpu")  # raises


def resize(x: Tensor, size: Sequence[int], *, memory_format: Any = None) -> Tensor:
    if tuple(size) == x.shape and memory_format is None:
        return x
    return set_storage(
        x, x.untyped_storage(), x.storage_offset(), size, format_strides(size, memory_format)
    )


def set_storage(
    x: Tensor, storage: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> Tensor:
    """Put a tensor on a storage, which grows if it is too small."""
    stride = stride or dense_strides(size)
    _check_layout(size, stride, x.dtype)
    storage = storage.untyped()
    nbytes = (offset + extent(size, stride)) * x.itemsize
    if 0 not in size and nbytes > storage.nbytes() and storage.device == x.device:
        resize_storage(storage, nbytes)
    return _set_storage(x, storage, offset, size, stride)


@allocating()
def resize_storage(storage: torch.UntypedStorage, nbytes: int) -> None:
    """Give a storage, and so all of its views, another size. The bytes that fit are kept."""
    if is_recording(storage.device):
        if current().is_allocated(storage.slot):
            raise NeedsValues
        return replace_array(storage, current().place, None, nbytes)
    place, kept = place_at(storage.device), min(nbytes, storage.nbytes())
    array = oy.empty(nbytes, np.uint8, place.name)
    if kept:
        oy.copy(*(oy.as_strided(x, (kept,), (1,), 0, np.uint8) for x in (storage.array, array)))
    return replace_array(storage, place, array, nbytes)


def copy(target: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    """`target.copy_(source)`, with either of them on the device. It is always done on return."""
    if not isinstance(source, Tensor):
        return _copy_on_device(target, source)
    if source.device == target.device:
        if _is_lazy(source) or _is_lazy(target):
            return _copy_lazy(target, source)
        return _copy_on_device(target, source)
    if is_recording(source.device) or (is_recording(target.device) and source.dim()):
        raise NeedsValues
    if is_recording(target.device):
        return _copy_on_device(target, source)
    with plain_dispatch():
        values = download(source) if on_device(source) else source
        if not on_device(target):
            return target.copy_(values)
        is_ready = values.is_cpu and (values.shape, values.dtype) == (target.shape, target.dtype)
        if not is_ready or repeats_elements(target):
            strides = target.stride() if repeats_elements(target) else dense_strides(target.shape)
            values = torch.empty_strided(target.shape, strides, dtype=target.dtype).copy_(values)
        upload_into(target, values)
    return target


def clone(x: Tensor, **options: Any) -> Tensor:
    kernel = kernel_on(_CLONE, COMPOSITE) if _is_lazy(x) else _clone_on_device
    return kernel(x, **options)


def to_copy(x: Tensor, non_blocking: bool = False, **options: Any) -> Tensor:
    """Without `non_blocking`, for which PyTorch would ask for pinned memory."""
    device = options.get("device", x.device)
    if x.is_cpu and not is_recording(device) and not options.get("pin_memory"):
        # `empty` and `copy_` would hold the tensor on the device twice for a moment.
        with plain_dispatch():
            layout = options.get("memory_format") or torch.preserve_format
            is_laid_out = layout == torch.preserve_format
            values = x.to(options.get("dtype", x.dtype), copy=not is_laid_out, memory_format=layout)
            return upload(values, place_at(device))
    stays = device == x.device and not _is_lazy(x)
    return (_convert_on_device if stays else kernel_on(_TO_COPY, COMPOSITE))(x, **options)


def item(x: Tensor) -> Any:
    if is_recording(x.device):
        raise NeedsValues
    with plain_dispatch():
        return download(x.as_strided((), ()) if x.numel() else x).item()


def _is_lazy(x: Tensor) -> bool:
    return bool(x.is_conj() or x.is_neg())


def _copy_lazy(target: Tensor, source: Tensor) -> Tensor:
    """Copy where a tensor is lazily conjugated or negated, which no signature describes."""
    if is_recording(target.device):
        raise NeedsValues
    if _is_lazy(target) or source.is_neg() or source.dtype != target.dtype:
        reason = "a tensor is lazily conjugated or negated"
        return fall_back(_COPY, place_at(target.device), reason, (target, source), {})
    torch.view_as_real(_copy_on_device(target, source.conj()))[..., 1].neg_()
    return target


def _taking_host_indices(name: str) -> Kernel:
    """As on a GPU, the tensors between the brackets may be on the host."""
    kernel = make_kernel(overload(name))

    def with_indices_uploaded(x: Tensor, indices: Sequence[Any], *rest: Any) -> Any:
        if not x.is_cpu and any(index is not None and index.is_cpu for index in indices):
            if is_recording(x.device):
                raise NeedsValues
            place = place_at(x.device)
            indices = [upload(i, place) if i is not None and i.is_cpu else i for i in indices]
        return kernel(x, indices, *rest)

    return with_indices_uploaded
