"""Scatters that combine the values for one place by a mean or an extreme, and `put_`."""

from typing import Any

import torch
from torch import Tensor

from .checks import axis_of, decline_if, require, require_writable
from .operands import widened
from .spreading import along
from .table import lowers


@lowers("scatter_reduce.two")
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    decline_if(reduce not in ("sum", "mean", "amax", "amin"), f"the reduction {reduce}")
    decline_if(x.dtype == torch.bool or not index.numel(), "bool, or an empty index")
    target, places, values = torch.atleast_1d(x, index, source)
    values, axis = values[tuple(map(slice, places.shape))], axis_of(x, dim)
    if reduce in ("amax", "amin"):
        return _extremes(target, axis, places, values, reduce == "amax", include_self).view(x.shape)
    start = widened(target if include_self else target.scatter(axis, places, 0))
    result = start.scatter_add(axis, places, widened(values))
    if reduce == "mean":
        counts = torch.full_like(target, include_self, dtype=torch.int64)
        counts = counts.scatter_add_(axis, places, torch.ones_like(places).long()).clamp(min=1)
        result = result / counts if x.is_floating_point() else result // counts
    return result.to(x.dtype).view(x.shape)


def _extremes(
    x: Tensor, axis: int, places: Tensor, values: Tensor, greatest: bool, include_self: bool
) -> Tensor:
    """The last value for a place is kept, so the values are sorted with the winners last."""
    reversed_ = values.neg() if x.is_floating_point() else values.bitwise_not()
    order = (values if greatest else reversed_).argsort(dim=axis, stable=True)
    result = x.scatter(axis, places.gather(axis, order), values.gather(axis, order))
    if not include_self:
        return result
    return result.maximum(x) if greatest else result.minimum(x)


@lowers("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    decline_if(not x.dim() or not source.dim(), "a 0-d tensor")
    places = along(index.long().reshape(-1), source, axis_of(x, dim)).expand(source.shape)
    return scatter_reduce(x, dim, places, source, reduce, include_self)


@lowers("scatter.reduce", "scatter.value_reduce")
def scatter_with(x: Tensor, dim: int, index: Tensor, source: Any, *, reduce: str) -> Tensor:
    decline_if(reduce != "add", f"the reduction {reduce}")
    values = source if isinstance(source, Tensor) else x.new_full(index.shape, source)
    return x.scatter_add(dim, index, values)


@lowers("put_")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    require(index.dtype == torch.int64 and source.dtype == x.dtype)
    require(index.numel() == source.numel())
    require_writable(x, [index, source], same_allowed=False)
    flat = x.reshape(-1).index_put_((index.reshape(-1),), source.reshape(-1), accumulate)
    return x if flat.untyped_storage() is x.untyped_storage() else x.copy_(flat.view(x.shape))
