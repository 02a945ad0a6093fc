"""Convolutions over one, two or three axes, plain and transposed, and their gradients."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from opyard import ops

from ..calls.recording import run
from . import volumes
from .checks import decline_if, require, require_floats
from .operands import in_format_of
from .table import lowers

Sizes = Sequence[int]


def _per_axis(x: Tensor, values: Sizes, filler: int) -> tuple[int, ...]:
    """An attribute for each axis. A single spatial axis gets another, of size 1, before it."""
    require(len(values) in (1, x.dim() - 2))
    if x.dim() == 3:
        return filler, values[0]
    return tuple(values[axis % len(values)] for axis in range(x.dim() - 2))


def _geometry(x: Tensor, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int) -> Any:
    require(x.dim() in (3, 4, 5))
    decline_if(not x.numel() or not x.is_floating_point(), "an empty tensor, or integers")
    return {
        "stride": _per_axis(x, stride, 1),
        "padding": _per_axis(x, padding, 0),
        "dilation": _per_axis(x, dilation, 1),
        "groups": groups,
    }


def _planes(x: Tensor) -> Tensor:
    return x.unsqueeze(2) if x.dim() == 3 else x


def _run(op: Any, x: Tensor, *others: Tensor | None, **attrs: Any) -> Tensor:
    """Run a convolution of planes, or its counterpart for volumes."""
    if x.dim() == 5:
        return volumes.IN_PLACE_OF[op](x, *others, **attrs)
    return run(op, x, *others, **attrs)


def _like(planes: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    return planes.squeeze(2) if x.dim() == 3 else in_format_of(planes, x, weight)


@lowers("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    require(x.dim() == weight.dim() and weight.numel())
    attrs = _geometry(x, stride, padding, dilation, groups)
    require_floats(x, weight, bias)
    if transposed:
        attrs["output_padding"] = _per_axis(x, output_padding, 0)
    op = ops.conv2d_transpose if transposed else ops.conv2d
    return _like(_run(op, _planes(x), _planes(weight), bias, **attrs), x, weight)


@lowers("convolution_backward")
def convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    """The gradients of x, the weight and the bias."""
    attrs = _geometry(x, stride, padding, dilation, groups)
    require_floats(grad, x, weight)
    grads, images, kernels = _planes(grad), _planes(x), _planes(weight)
    x_grad = weight_grad = None
    if wanted[0]:
        if transposed:
            x_grad = _run(ops.conv2d, grads, kernels, **attrs)
        else:
            unreached = _unreached(images, kernels, attrs)
            x_grad = _run(ops.conv2d_transpose, grads, kernels, output_padding=unreached, **attrs)
        require(x_grad.shape == images.shape)
    if wanted[1]:
        pair = (grads, images) if transposed else (images, grads)
        size = tuple(kernels.shape[2:])
        weight_grad = _run(ops.conv2d_weight_grad, *pair, kernel_size=size, **attrs)
    bias_grad = grad.sum([0, *range(2, grad.dim())]) if wanted[2] else None
    return *(g if g is None else _like(g, x, weight) for g in (x_grad, weight_grad)), bias_grad


def _unreached(images: Tensor, kernels: Tensor, attrs: Any) -> tuple[int, ...]:
    """How many rows and columns lie past the last window."""
    axes = images.shape[2:], kernels.shape[2:], attrs["stride"], attrs["padding"], attrs["dilation"]
    return tuple(
        (size + 2 * padding - dilation * (kernel - 1) - 1) % stride
        for size, kernel, stride, padding, dilation in zip(*axes, strict=True)
    )
