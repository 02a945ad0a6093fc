"""Copies between host tensors and tensors on a device. Each is in the trace."""

from collections.abc import Sequence

import numpy as np
import torch

import opyard as oy

from ..private import negated_view
from .dtypes import as_ndarray, as_tensor
from .errors import allocating
from .layouts import extent, inverse, is_dense, storage_order
from .places import Place
from .tensors import array_of, new_tensor


def download(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor's values on the host. It may share the memory of a tensor on `cpu`."""
    order = storage_order(tensor)
    values = as_tensor(oy.to_host(array_of(tensor.permute(order))), tensor.dtype)
    return _with_lazy_flags(values.permute(inverse(order)), tensor)


@allocating()
def upload_into(target: torch.Tensor, values: torch.Tensor) -> None:
    """Write a host tensor of the target's shape and dtype into it."""
    if target.numel():
        order = storage_order(target)
        stored = as_ndarray(_with_lazy_flags(values, target).permute(order))
        oy.copy(stored, array_of(target.permute(order)))


@allocating()
def upload(values: torch.Tensor, place: Place) -> torch.Tensor:
    """A copy of a host tensor on a device, with the same strides if they leave no gaps."""
    values = values if is_dense(values) else values.clone()
    array = oy.to_device(as_ndarray(values.permute(storage_order(values))), place.name)
    shape, strides = tuple(values.shape), values.stride()
    return new_tensor(place, array, values.nbytes, shape, strides, values.dtype)


def download_views(views: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Host copies of tensors that share a storage, with the same strides and the same overlaps."""
    filled = [x for x in views if x.numel()]
    starts = [x.storage_offset() * x.itemsize for x in filled]
    ends = [(x.storage_offset() + extent(x.shape, x.stride())) * x.itemsize for x in filled]
    start, end = min(starts, default=0), max(ends, default=0)
    start -= start % max(x.itemsize for x in views)
    span = oy.as_strided(views[0].untyped_storage().array, (end - start,), (1,), start, np.uint8)
    data = torch.from_numpy(oy.to_host(span)).clone()
    return [_view_on(data.untyped_storage(), start, x) for x in views]


def _view_on(storage: torch.UntypedStorage, start: int, like: torch.Tensor) -> torch.Tensor:
    if not like.numel():
        return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device="cpu")
    offset = like.storage_offset() - start // like.itemsize
    view = torch.empty(0, dtype=like.dtype, device="cpu")
    return _with_lazy_flags(view.set_(storage, offset, like.shape, like.stride()), like)


def _with_lazy_flags(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Conjugate or negate a host tensor lazily, if another tensor is."""
    values = values.conj() if like.is_conj() else values
    return negated_view(values) if like.is_neg() else values
