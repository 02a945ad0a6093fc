"""Sorting, and counting values."""

from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from ..memory.dtypes import INTEGERS
from .checks import axis_of, decline_if, require
from .operands import operand
from .table import lowers


@lowers("sort.stable")
def sort(
    x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False
) -> tuple[Tensor, Tensor]:
    rows, axis = torch.atleast_1d(operand(x, x.dtype)), axis_of(x, dim)
    order = run(ops.argsort, rows, axis=axis, descending=descending)
    return run(ops.take_along_axis, rows, order, axis=axis).view(x.shape), order.view(x.shape)


@lowers("topk")
def topk(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Equal values come in the order of their indices. PyTorch leaves that order open."""
    require(x.dtype != torch.bool)
    decline_if(not x.dim(), "a 0-d tensor")
    values, indices = run(ops.topk, x, k=k, axis=axis_of(x, dim), largest=largest)
    return values, indices


@lowers("bincount")
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    require(x.dim() == 1 and x.dtype in INTEGERS and minlength >= 0)
    require(weights is None or weights.shape == x.shape)
    decline_if(not x.numel(), "an empty tensor")
    require(x.min().item() >= 0)
    index = x.long()
    if weights is None:
        weights = torch.ones_like(index)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    return weights.new_zeros(max(int(x.max()) + 1, minlength)).index_add_(0, index, weights)


@lowers("histc")
def histogram(x: Tensor, bins: int = 100, low: Any = 0, high: Any = 0) -> Tensor:
    """Integers are taken too, as on a GPU: models pass them on every device but the CPU."""
    require(bins > 0)
    decline_if(x.dtype not in INTEGERS | {torch.float32, torch.float64}, str(x.dtype))
    decline_if(not -(2**24) < low < high < 2**24, "a range that is huge, or taken from the values")
    values = x.reshape(-1) if x.is_floating_point() else x.reshape(-1).long()
    inside = (values >= low) & (values <= high)
    scaled = (torch.where(inside, values, low) - low) * bins
    index = torch.div(scaled, high - low, rounding_mode="trunc").long().clamp(0, bins - 1)
    return index.new_zeros(bins).index_add_(0, index, inside.long()).to(x.dtype)


@lowers("repeat_interleave.Tensor")
def repeated_indices(repeats: Tensor, output_size: int | None = None) -> Tensor:
    """Each index, as often as `repeats` says."""
    require(repeats.dim() == 1 and repeats.dtype in (torch.int32, torch.int64))
    if not repeats.numel():
        return repeats.clone()
    ends = repeats.cumsum(0)
    size = int(ends[-1])
    require(repeats.min().item() >= 0 and output_size in (None, size))
    # The index goes up by one at the end of each run.
    rises = ends.new_zeros(size + 1).index_add_(0, ends, torch.ones_like(ends))
    return rises[:size].cumsum(0).to(repeats.dtype)
