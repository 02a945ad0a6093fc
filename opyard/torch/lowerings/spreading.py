"""Moving values along one axis by tables of places, as pooling and resampling do."""

import torch
from torch import Tensor


def counting(count: int, like: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    """0, 1, 2 and so on, on the device of `like`."""
    return torch.arange(count, dtype=dtype, device=like.device)


def along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    """A table whose axes broadcast against those of `x` from a non-negative `axis` on."""
    return vector.view(*vector.shape, *[1] * (x.dim() - axis - vector.dim()))


def collected(x: Tensor, axis: int, places: Tensor) -> Tensor:
    """The slices of `x` at these places. The table's axes stand in place of `axis`."""
    return x.index_select(axis, places.flatten()).unflatten(axis, places.shape)


def added_up(values: Tensor, axis: int, places: Tensor, size: int) -> Tensor:
    """The gradient of `collected`. `values` broadcasts along the table's axes."""
    before, after = values.shape[:axis], values.shape[axis + places.dim() :]
    slices = values.expand(*before, *places.shape, *after).flatten(axis, axis + places.dim() - 1)
    return values.new_zeros(*before, size, *after).index_add_(axis, places.flatten(), slices)
