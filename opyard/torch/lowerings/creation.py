"""Tensors filled with one value or with a range."""

import math
from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from ..memory.dtypes import COMPUTED, numpy_dtype
from ..memory.layouts import storage_order
from .checks import decline_if, require
from .operands import HALVES, checked_number, is_number, number_of
from .table import lowers


@lowers("fill_.Scalar", "fill_.Tensor")
def fill(x: Tensor, value: Any) -> Tensor:
    require(not isinstance(value, Tensor) or not value.dim())
    # Unlike other writes, this one is allowed on an expanded tensor.
    axes = zip(x.shape, x.stride(), strict=True)
    target = x.as_strided([size if stride else min(size, 1) for size, stride in axes], x.stride())
    if not is_number(value):
        target.copy_(value.clone())
        return x
    number = checked_number(number_of(value), x.dtype, x.numel())
    if x.dtype in COMPUTED:
        out = target.permute(storage_order(target))
        dtype = numpy_dtype(x.dtype)
        run(ops.full, shape=tuple(out.shape), value=number.item(), dtype=dtype, out=out)
    else:
        target.copy_(number)
    return x


@lowers("zero_")
def zero(x: Tensor) -> Tensor:
    return fill(x, 0)


@lowers("arange")
def arange_to(end: Any, **options: Any) -> Tensor:
    return arange(0, end, **options)


@lowers("arange.start", "arange.start_step")
def arange(
    start: Any, end: Any, step: Any = 1, *, dtype: Any = None, device: Any = None, **options: Any
) -> Tensor:
    require(not options.get("pin_memory"))
    is_whole = all(isinstance(x, int) for x in (start, end, step))
    dtype = dtype or (torch.int64 if is_whole else torch.get_default_dtype())
    decline_if(dtype not in COMPUTED or dtype == torch.bool, str(dtype))
    decline_if(not is_whole and not dtype.is_floating_point, "fractions for an integer dtype")
    require(step and (end >= start if step > 0 else end <= start))
    count = -((start - end) // step) if is_whole else math.ceil((end - start) / step)
    computed = torch.float32 if dtype in HALVES else dtype
    values = run(ops.arange, count=count, start=start, step=step, dtype=numpy_dtype(computed))
    return values.to(dtype)


@lowers("arange.start_out")
def arange_into(start: Any, end: Any, step: Any = 1, *, out: Tensor) -> Tensor:
    values = torch.arange(start, end, step, dtype=out.dtype, device=out.device)
    decline_if(out.numel() and out.shape != values.shape, "an `out` of another shape")
    return out.resize_(values.shape).copy_(values)


@lowers("eye.m_out")
def eye_into(rows: int, columns: int, *, out: Tensor) -> Tensor:
    require(rows >= 0 and columns >= 0)
    out.resize_(rows, columns).zero_().diagonal().fill_(1)
    return out


lowers("eye.out")(lambda size, *, out: eye_into(size, size, out=out))


@lowers("linspace.out")
def linspace_into(start: Any, end: Any, count: int, *, out: Tensor) -> Tensor:
    """As PyTorch does, it counts the second half back from the end."""
    decline_if(out.dtype not in (torch.float32, torch.float64), str(out.dtype))
    decline_if(count < 2 or out.numel() not in (0, count) or out.dim() != 1, "this size")
    start, end = checked_number(start, out.dtype), checked_number(end, out.dtype)
    index, step = torch.arange(count, device=out.device), (end - start) / (count - 1)
    values = torch.where(index < count // 2, start + step * index, end - step * (count - 1 - index))
    return out.resize_(count).copy_(values)
