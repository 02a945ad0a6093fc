"""Medians, binary search, running extremes and distinct values."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .checks import axis_of, decline_if, require
from .spreading import along, counting
from .table import lowers


def _rows(x: Tensor, dim: int) -> tuple[Tensor, int]:
    require(x.dtype != torch.bool)
    decline_if(not x.numel(), "an empty tensor")
    return torch.atleast_1d(x), axis_of(x, dim)


def _chosen(x: Tensor, axis: int, index: Tensor, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The values at an index that has length 1 along the axis, and that index."""
    values = torch.atleast_1d(x).gather(axis, index)
    return (values, index) if keepdim and x.dim() else (values.squeeze(axis), index.squeeze(axis))


@lowers("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """Equal values come in the order of their indices. PyTorch leaves that order open."""
    rows, axis = _rows(x, dim)
    require(1 <= k <= rows.shape[axis])
    return _chosen(x, axis, rows.argsort(dim=axis, stable=True).narrow(axis, k - 1, 1), keepdim)


def _median(skip_nan: bool, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    rows, axis = _rows(x, dim)
    length = rows.shape[axis]
    numbers = length - rows.isnan().sum(axis, keepdim=True)
    # NaN sorts last, so the rank after all the numbers is that of the first NaN.
    if skip_nan:
        rank = (numbers.where(numbers > 0, length) - 1) // 2
    else:
        rank = numbers.where(numbers < length, (length - 1) // 2)
    return _chosen(x, axis, rows.argsort(dim=axis, stable=True).gather(axis, rank), keepdim)


lowers("median.dim")(partial(_median, False))
lowers("nanmedian.dim")(partial(_median, True))
lowers("median")(lambda x: _median(False, x.reshape(-1), 0)[0])
lowers("nanmedian")(lambda x: _median(True, x.reshape(-1), 0)[0])


@lowers("searchsorted.Tensor")
def searchsorted(
    edges: Tensor,
    x: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """A binary search with PyTorch's own steps, so that NaN and unsorted edges act as there."""
    require(side in (None, "right") or (side == "left" and not right))
    require(edges.dim() == 1 or (edges.dim() == x.dim() > 1 and edges.shape[:-1] == x.shape[:-1]))
    decline_if(not edges.numel() or not x.numel(), "an empty tensor")
    decline_if(edges.dtype != x.dtype or x.dtype == torch.bool, "bool, or two dtypes")
    if sorter is not None:
        require(sorter.shape == edges.shape and sorter.dtype == torch.int64)
        edges = edges.gather(-1, sorter)
    values, length = x.reshape(-1) if edges.dim() == 1 else x, edges.shape[-1]
    low = values.new_zeros(values.shape, dtype=torch.int64)
    high = low + length
    for _ in range(length.bit_length()):
        middle = (low + high) // 2
        edge = edges.gather(-1, middle.clamp(max=length - 1))
        is_past = (edge > values if right or side == "right" else edge >= values) | (low == high)
        low, high = low.where(is_past, middle + 1), middle.where(is_past, high)
    return low.view(x.shape).to(torch.int32 if out_int32 else torch.int64)


def _running_extreme(beats: Any, x: Tensor, values: Tensor, indices: Tensor, dim: int) -> None:
    """Each round doubles how far back an element has looked. A later element wins a tie."""
    axis = axis_of(x, dim)
    values.copy_(x)
    indices.copy_(along(counting(x.shape[axis], x), x, axis))
    for round_ in range((x.shape[axis] - 1).bit_length()):
        distance = 1 << round_
        length = x.shape[axis] - distance
        later = values.narrow(axis, distance, length)
        stays = beats(later, values.narrow(axis, 0, length)) | later.isnan()
        for each in (values, indices):
            target = each.narrow(axis, distance, length)
            target.copy_(target.where(stays, each.narrow(axis, 0, length)))


lowers("_cummax_helper")(partial(_running_extreme, torch.ge))
lowers("_cummin_helper")(partial(_running_extreme, torch.le))


def _runs(flat: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The value of each run of equal elements, the run of each element, and each run's length."""
    starts = torch.cat([flat.new_ones(1, dtype=torch.bool), flat[1:] != flat[:-1]])
    firsts = starts.nonzero().view(-1)
    lengths = firsts.diff(append=firsts.new_full((1,), len(flat)))
    return flat.index_select(0, firsts), starts.cumsum(0) - 1, lengths


def _asked_for(result: Tensor, is_wanted: bool) -> Tensor:
    return result if is_wanted else result.new_empty(0)


@lowers("unique_consecutive")
def unique_consecutive(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    decline_if(dim is not None or not x.numel(), "an axis, or an empty tensor")
    values, inverse, counts = _runs(x.reshape(-1))
    return (
        values,
        _asked_for(inverse.view(x.shape), return_inverse),
        _asked_for(counts, return_counts),
    )


@lowers("_unique2")
def unique(
    x: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    decline_if(x.dtype == torch.bool or not x.numel(), "bool, or an empty tensor")
    ordered, order = x.reshape(-1).sort(stable=True)
    values, runs, counts = _runs(ordered)
    inverse = runs.scatter(0, order, runs).view(x.shape)
    return values, _asked_for(inverse, return_inverse), _asked_for(counts, return_counts)


@lowers("nonzero_static")
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    require(size >= 0)
    decline_if(not x.dim(), "a 0-d tensor")
    found = x.nonzero()[:size]
    return torch.cat([found, found.new_full((size - len(found), x.dim()), fill_value)]).contiguous()
