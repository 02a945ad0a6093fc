"""Convolutions over three axes, as those over two: the window's depth joins the channels.

Each attribute has three entries here, of which the first is for the depth.
"""

from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from .checks import require
from .operands import widened
from .spreading import added_up, counting


def _for_planes(attrs: dict[str, Any]) -> dict[str, Any]:
    return {name: value if name == "groups" else value[1:] for name, value in attrs.items()}


def _as_planes(x: Tensor) -> Tensor:
    """[N, C, D, H, W] as [N * D, C, H, W]."""
    return x.transpose(1, 2).flatten(0, 1)


def _depth_of(attrs: dict[str, Any], size: int) -> tuple[int, int, int, int]:
    """The stride, the padding, the dilation and the span of a window of this depth."""
    stride, padding, dilation = (attrs[name][0] for name in ("stride", "padding", "dilation"))
    require(stride > 0 and padding >= 0 and dilation > 0)
    return stride, padding, dilation, dilation * (size - 1) + 1


def _slabs(x: Tensor, size: int, attrs: dict[str, Any]) -> Tensor:
    """For each place of the window along the depth, the planes that it meets, as channels."""
    stride, padding, dilation, span = _depth_of(attrs, size)
    padded = torch.constant_pad_nd(x, (0, 0, 0, 0, padding, padding)) if padding else x
    windows = padded.unfold(2, span, stride)[..., ::dilation]
    return windows.permute(0, 2, 1, 5, 3, 4).flatten(2, 3).flatten(0, 1)


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attrs: Any) -> Tensor:
    """Like `ops.conv2d`."""
    slabs = _slabs(x, weight.shape[2], attrs)
    planes = run(ops.conv2d, slabs, weight.flatten(1, 2), bias, **_for_planes(attrs))
    return planes.unflatten(0, (len(x), -1)).transpose(1, 2)


def convolve_transposed(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, **attrs: Any
) -> Tensor:
    """Like `ops.conv2d_transpose`."""
    count, size, extra = x.shape[2], weight.shape[2], attrs["output_padding"][0]
    stride, padding, dilation, span = _depth_of(attrs, size)
    depth = (count - 1) * stride + span + extra
    require(0 <= extra < max(stride, dilation) and depth > 2 * padding)
    kernels = widened(weight).flatten(1, 2)
    planes = run(ops.conv2d_transpose, _as_planes(widened(x)), kernels, **_for_planes(attrs))
    slabs = planes.unflatten(1, (-1, size)).unflatten(0, (len(x), count)).transpose(1, 2)
    places = counting(count, x)[:, None] * stride + counting(size, x) * dilation
    result = added_up(slabs, 2, places, depth)[:, :, padding : depth - padding]
    if bias is not None:
        require(bias.shape == result.shape[1:2])
        result = result + bias.view(-1, 1, 1, 1)
    return result.to(x.dtype)


def weight_gradient(x: Tensor, grad: Tensor, **attrs: Any) -> Tensor:
    """Like `ops.conv2d_weight_grad`."""
    size = attrs["kernel_size"][0]
    slabs = _slabs(x, size, attrs)
    planes = run(ops.conv2d_weight_grad, slabs, _as_planes(grad), **_for_planes(attrs))
    return planes.unflatten(1, (-1, size))


IN_PLACE_OF: dict[Any, Any] = {
    ops.conv2d: convolve,
    ops.conv2d_transpose: convolve_transposed,
    ops.conv2d_weight_grad: weight_gradient,
}
