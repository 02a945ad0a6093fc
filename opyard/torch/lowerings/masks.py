"""Ops whose result has a size that depends on values. They wait for the device to learn it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .checks import decline_if, require, require_writable
from .table import lowers


def _true_positions(mask: Tensor) -> Tensor:
    """Where a mask is true, counted through all of its axes."""
    flat = mask.reshape(-1)
    count = int(flat.sum())
    return flat.to(torch.uint8).argsort(stable=True, descending=True)[:count].clone()


@lowers("nonzero")
def nonzero(x: Tensor) -> Tensor:
    positions = _true_positions(x if x.dtype == torch.bool else x != 0)
    if not x.dim() or not x.numel():
        return positions.new_empty(len(positions), x.dim())
    coordinates = []
    for size in reversed(x.shape[1:]):
        coordinates.append(positions % size)
        positions = positions // size
    return torch.stack([positions, *reversed(coordinates)]).t()


def without_masks(x: Tensor, indices: Sequence[Tensor | None]) -> list[Any] | None:
    """The indices with each mask as the integers where it is true. None if there is no mask."""
    if not any(i is not None and i.dtype in (torch.bool, torch.uint8) for i in indices):
        return None
    integers: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            decline_if(index.dtype == torch.uint8 or not index.dim(), "a uint8 or 0-d mask")
            require(index.shape == x.shape[len(integers) : len(integers) + index.dim()])
            integers += index.nonzero().unbind(1)
        else:
            integers.append(index)
    return integers


@lowers("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    require(mask.dtype == torch.bool)
    x, mask = torch.broadcast_tensors(x, mask.to(x.device))
    return x.reshape(-1).index_select(0, _true_positions(mask))


@lowers("masked_scatter_")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    require(mask.dtype == torch.bool and source.dtype == x.dtype)
    require_writable(x, ())
    positions = _true_positions(mask.expand(x.shape))
    require(len(positions) <= source.numel())
    values = source.reshape(-1)[: len(positions)]
    return x.copy_(x.reshape(-1).index_copy(0, positions, values).view(x.shape))


@lowers("equal")
def equal(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and bool((x == y).all())


@lowers("_nested_tensor_from_mask_left_aligned")
def is_left_aligned(x: Tensor, mask: Tensor) -> bool:
    """`nn.TransformerEncoder` asks whether each row of its mask is true first and then false."""
    require(mask.dtype == torch.bool and x.dim() == 3 and mask.shape == x.shape[:2])
    return bool((mask[:, 1:] <= mask[:, :-1]).all())
