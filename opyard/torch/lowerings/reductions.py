"""Reductions over axes, running sums and softmax."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from .checks import axis_of, decline_if, require, require_floats
from .operands import operand, widened
from .table import lowers

Dims = int | Sequence[int] | None


def axes_of(x: Tensor, dims: Dims) -> tuple[int, ...]:
    """The axes to reduce. None of them means all."""
    axes = [axis_of(x, dim) for dim in ([dims] if isinstance(dims, int) else dims or ())]
    require(len(set(axes)) == len(axes))
    return tuple(sorted(axes) if axes and x.dim() else range(x.dim()))


def _reduce(op: Any, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Any:
    return run(op, operand(x, x.dtype), axis=axes_of(x, dims), keepdims=keepdim)


def _summed_type(x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    return dtype or (x.dtype if x.is_floating_point() or x.is_complex() else torch.int64)


@lowers("sum.dim_IntList")
def total(x: Tensor, dims: Dims, keepdim: bool = False, dtype: Any = None) -> Tensor:
    terms = x if dtype is None else operand(x, dtype)
    return _reduce(ops.reduce_sum, terms, dims, keepdim).to(_summed_type(x, dtype))


@lowers("mean.dim")
def mean(x: Tensor, dims: Dims, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if not x.numel():
        return total(x, dims, keepdim, dtype) / 0
    return _reduce(ops.reduce_mean, operand(x, dtype or x.dtype), dims, keepdim)


lowers("amax", "max")(partial(_reduce, ops.reduce_max))
lowers("amin", "min")(partial(_reduce, ops.reduce_min))


def _any_or_all(op: Any, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    truths = x.bool()
    if not x.numel() and dims != []:
        count = total(truths, dims, keepdim)
        truths = count != 0 if op is ops.reduce_max else count == 0
    elif dims != []:
        truths = _reduce(op, truths, dims, keepdim)
    return truths.to(torch.uint8) if x.dtype == torch.uint8 else truths


lowers("any", "any.dim", "any.dims")(partial(_any_or_all, ops.reduce_max))
lowers("all", "all.dim", "all.dims")(partial(_any_or_all, ops.reduce_min))


def _position(op: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is not None:
        return run(op, x, axis=axis_of(x, dim), keepdims=keepdim)
    position = run(op, x.reshape(-1), axis=0)
    return position.view([1] * x.dim()) if keepdim else position


def _checked_position(op: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    require(x.dtype != torch.bool)
    return _position(op, x, dim, keepdim)


lowers("argmax")(partial(_checked_position, ops.argmax))
lowers("argmin")(partial(_checked_position, ops.argmin))


@lowers("max.dim")
def largest(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _reduce(ops.reduce_max, x, dim, keepdim), _position(ops.argmax, x, dim, keepdim)


@lowers("min.dim")
def smallest(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _reduce(ops.reduce_min, x, dim, keepdim), _position(ops.argmin, x, dim, keepdim)


@lowers("cumsum")
def cumsum(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    require(dtype != torch.bool)
    sums = run(ops.cumsum, operand(x, dtype or x.dtype), axis=axis_of(x, dim))
    return sums.to(_summed_type(x, dtype))


@lowers("prod.dim_int")
def product(x: Tensor, dim: int, keepdim: bool = False, dtype: Any = None) -> Tensor:
    """By multiplying the two halves of the axis, until one element is left."""
    decline_if(not x.numel() or not x.dim(), "an empty or 0-d tensor")
    dtype = _summed_type(x, dtype)
    factors = widened(operand(x, dtype))
    while (half := factors.shape[dim] // 2) > 0:
        first, second, rest = factors.split([half, half, factors.shape[dim] % 2], dim)
        factors = torch.cat([first * second, rest], dim) if rest.numel() else first * second
    return (factors if keepdim else factors.squeeze(dim)).to(dtype)


@lowers("prod")
def whole_product(x: Tensor, dtype: Any = None) -> Tensor:
    return product(x.reshape(-1), 0, dtype=dtype)


def _moments(
    x: Tensor, dims: Dims = None, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The variance and the mean, in the dtype that they are computed in."""
    require_floats(x)
    decline_if(not x.numel(), "an empty tensor")
    average, variance = _reduce(ops.moments, x, dims, keepdim)
    count = x.numel() // average.numel()
    freedom = count - (1 if correction is None else correction)
    decline_if(freedom <= 0, "a variance with no degrees of freedom")
    return variance if freedom == count else variance * (count / freedom), average


@lowers("var_mean.correction")
def variance_and_mean(x: Tensor, dims: Dims = None, **options: Any) -> tuple[Tensor, Tensor]:
    variance, average = _moments(x, dims, **options)
    return variance.to(x.dtype), average.to(x.dtype)


@lowers("std_mean.correction")
def deviation_and_mean(x: Tensor, dims: Dims = None, **options: Any) -> tuple[Tensor, Tensor]:
    variance, average = _moments(x, dims, **options)
    return variance.sqrt().to(x.dtype), average.to(x.dtype)


lowers("var.correction")(lambda x, *dims, **options: variance_and_mean(x, *dims, **options)[0])
lowers("std.correction")(lambda x, *dims, **options: deviation_and_mean(x, *dims, **options)[0])


def _softmax(op: Any, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    require(not half_to_float)
    return run(op, x if x.dim() else x.view(1), axis=axis_of(x, dim)).view(x.shape)


lowers("_softmax")(partial(_softmax, ops.softmax))
lowers("_log_softmax")(partial(_softmax, ops.log_softmax))
