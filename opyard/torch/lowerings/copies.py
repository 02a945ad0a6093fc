"""Copies, conversions and concatenation."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import constant, run
from ..calls.schemas import number_as_tensor
from ..memory.dtypes import COMPUTED, numpy_dtype
from ..memory.layouts import storage_order
from ..private import COMPOSITE, kernel_on, overload
from .checks import axis_of, decline_if, require, require_writable
from .operands import HALVES, is_number, number_of
from .table import lowers

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_FLOAT8 = {torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz}

# PyTorch's C++ works out the strides of these, and then calls `empty` and `copy_`.
lowers("clone")(kernel_on(overload("clone"), COMPOSITE))
lowers("_to_copy")(kernel_on(overload("_to_copy"), COMPOSITE))


@lowers("copy_")
def copy(target: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    if is_number(source):
        source = constant(number_as_tensor(number_of(source), target.dtype))
    elif target.is_set_to(source) and target.dtype == source.dtype:
        return target
    require_writable(target, [source])
    return copy_into(target, source.expand(target.shape))


def copy_into(target: Tensor, source: Tensor) -> Tensor:
    """Write a tensor of the target's shape into it, in the order of the target's memory."""
    if source.dtype in _FLOAT8 and target.dtype in COMPUTED:
        source = run(ops.cast, source, dtype=numpy_dtype(torch.float32))
    elif source.dtype == torch.float64 and target.dtype in HALVES:
        source = source.float()  # PyTorch rounds twice
    order = storage_order(target)
    values, out = source.permute(order), target.permute(order)
    if source.dtype == target.dtype:
        run(ops.assign, _as_bits(values), out=_as_bits(out))
    elif target.dtype in _FLOAT8 and source.dtype in COMPUTED:
        saturate = target.dtype == torch.float8_e4m3fn  # PyTorch saturates in this one alone
        run(ops.cast, values.float(), dtype=numpy_dtype(target.dtype), saturate=saturate, out=out)
    else:
        decline_if({source.dtype, target.dtype} - COMPUTED, f"{source.dtype} to {target.dtype}")
        run(ops.cast, values, dtype=numpy_dtype(target.dtype), out=out)
    return target


def _as_bits(x: Tensor) -> Tensor:
    """A view in a dtype that every device can move."""
    if x.dtype in COMPUTED:
        return x
    return torch.view_as_real(x) if x.is_complex() else x.view(_BITS[x.itemsize])


@lowers("cat")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    dtype = reduce(torch.promote_types, [x.dtype for x in tensors])
    # A tensor of shape (0,) may stand beside any other.
    parts = [x.to(dtype) for x in tensors if x.shape != (0,)] or [tensors[0].to(dtype)]
    axis = axis_of(parts[0], dim)
    return run(ops.concat, [x for x in parts if x.shape[axis]] or parts, axis=axis)


@lowers("flip")
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = [axis_of(x, dim) for dim in dims]
    require(len(set(axes)) == len(axes))
    result = x
    for axis in axes if x.dim() else ():
        backwards = torch.arange(x.shape[axis] - 1, -1, -1, device=x.device)
        result = run(ops.gather, result, backwards, axis=axis)
    return result if x.is_contiguous() else torch.empty_like(x).copy_(result)


@lowers("roll")
def roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims and len(shifts) == 1:
        return roll(x.reshape(-1), shifts, [0]).view(x.shape)
    require(len(shifts) == len(dims) > 0 and x.dim())
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % max(x.shape[axis_of(x, dim)], 1)
        x = torch.cat(x.tensor_split([cut], dim)[::-1], dim)
    return x
