"""Average pooling and adaptive pooling, over two or three axes, and their gradients."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from .checks import decline_if, require, require_floats
from .operands import in_format_of, widened
from .spreading import added_up, along, collected, counting
from .table import lowers

Sizes = Sequence[int]


class Windows(NamedTuple):
    """The windows along one axis. Each has a row of `places`, of which `inside` marks the real."""

    axis: int
    places: Tensor
    inside: Tensor
    divisors: Tensor


def _windows(x: Tensor, axis: int, starts: Tensor, ends: Tensor, longest: int) -> Windows:
    places = starts[:, None] + counting(longest, x)
    last = ends[:, None] - 1
    return Windows(axis, places.minimum(last), places <= last, ends - starts)


def _sliding(
    axes: int,
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Iterator[Windows]:
    for k, axis in enumerate(range(x.dim() - axes, x.dim())):
        size, step, pad = (
            each[k % len(each)] for each in (kernel_size, stride or kernel_size, padding)
        )
        length = x.shape[axis]
        count = (length + 2 * pad - size + (step - 1 if ceil_mode else 0)) // step + 1
        count -= ceil_mode and (count - 1) * step >= length + pad
        starts = counting(count, x) * step - pad
        ends = (starts + size).clamp(max=length + pad)
        windows = _windows(x, axis, starts.clamp(min=0), ends.clamp(max=length), size)
        if divisor_override is not None:
            yield windows._replace(divisors=torch.full_like(starts, 1 if k else divisor_override))
        else:
            yield windows._replace(divisors=ends - starts) if count_include_pad else windows


def _adaptive(x: Tensor, output_size: Sizes) -> Iterator[Windows]:
    decline_if(not x.numel() or min(output_size) < 1, "an empty tensor")
    require(x.dim() - len(output_size) in (1, 2))
    for axis, count in enumerate(output_size, x.dim() - len(output_size)):
        length = x.shape[axis]
        edges = counting(count + 1, x) * length
        longest = min(math.ceil(length / count) + (length % count > 0), length)
        yield _windows(x, axis, edges[:-1] // count, (edges[1:] + count - 1) // count, longest)


def _averages(x: Tensor, each_axis: Iterator[Windows]) -> Tensor:
    decline_if(not x.is_floating_point() or not x.numel(), "an empty tensor, or integers")
    result = widened(x)
    for axis, places, inside, divisors in each_axis:
        members = collected(result, axis, places)
        sums = members.where(along(inside, members, axis), 0).sum(axis + 1)
        result = sums / along(divisors, sums, axis)
    return in_format_of(result.to(x.dtype), x)


def _gradient(grad: Tensor, x: Tensor, each_axis: Iterator[Windows]) -> Tensor:
    require_floats(grad, x)
    decline_if(not x.numel(), "an empty tensor")
    result = widened(grad)
    for axis, places, inside, divisors in each_axis:
        shares = (result / along(divisors, result, axis)).unsqueeze(axis + 1)
        result = added_up(shares.where(along(inside, shares, axis), 0), axis, places, x.shape[axis])
    require(result.shape == x.shape)
    return in_format_of(result.to(x.dtype), x)


def _average_pool(axes: int, x: Tensor, *options: Any) -> Tensor:
    return _averages(x, _sliding(axes, x, *options))


def _average_pool_backward(axes: int, grad: Tensor, x: Tensor, *options: Any) -> Tensor:
    return _gradient(grad, x, _sliding(axes, x, *options))


def _adaptive_backward(axes: int, grad: Tensor, x: Tensor) -> Tensor:
    return _gradient(grad, x, _adaptive(x, grad.shape[-axes:]))


for _axes in (2, 3):
    lowers(f"avg_pool{_axes}d")(partial(_average_pool, _axes))
    lowers(f"avg_pool{_axes}d_backward")(partial(_average_pool_backward, _axes))
    lowers(f"_adaptive_avg_pool{_axes}d_backward")(partial(_adaptive_backward, _axes))


@lowers("_adaptive_avg_pool3d")
def adaptive_average_pool(x: Tensor, output_size: Sizes) -> Tensor:
    require(len(output_size) == 3)
    return _averages(x, _adaptive(x, output_size))


@lowers("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(x: Tensor, output_size: Sizes) -> tuple[Tensor, Tensor]:
    """Each window's members are gathered into a row, of which `max_pool2d` takes the greatest."""
    require_floats(x)
    places = counting(1, x).view(1, 1)
    for windows in _adaptive(x, output_size):
        joined = places[:, None, :, None] * x.shape[windows.axis] + windows.places[:, None]
        places = joined.flatten(2).flatten(0, 1)
    first = x.dim() - len(output_size)
    rows = collected(x.flatten(first), first, places)
    values, chosen = run(ops.max_pool2d, rows, kernel_size=(1, places.shape[1]))
    shape = (*x.shape[:first], *output_size)
    return values.view(shape), collected(places.flatten(), 0, chosen).view(shape)


@lowers("adaptive_max_pool3d_backward", "max_pool3d_with_indices_backward")
def max_pool3d_backward(grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
    """Each gradient goes to where its maximum was. The indices are the last argument."""
    require_floats(grad, x)
    require(grad.shape == rest[-1].shape and grad.shape[:-3] == x.shape[:-3])
    result = x.new_zeros(x.shape).flatten(-3)
    result.scatter_add_(-1, rest[-1].flatten(-3), grad.flatten(-3))
    return in_format_of(result.view(x.shape), x)
