"""The gradients of interpolation, of replication padding and of `grid_sample`.

PyTorch has decompositions for the ops themselves.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from .checks import decline_if, require, require_floats
from .operands import in_format_of, widened
from .spreading import added_up, along, counting
from .table import lowers

Sizes = Sequence[int]

# PyTorch's parameter of the cubic convolution.
_CUBIC = -0.75
_BILINEAR, _ZEROS, _BORDER = 0, 0, 1


def _nearest_backward(
    offset: float, grad: Tensor, output_size: Sizes, input_size: Sizes, *scales: float | None
) -> Tensor:
    """`offset` is 0.5 for the "exact" mode, which measures from the middle of each element."""
    require_floats(grad)
    result = widened(grad)
    for axis, count in enumerate(output_size, 2):
        size, scale = input_size[axis], _scale_at(scales, axis)
        if not offset and count in (size, 2 * size):
            scale = None
        positions = (counting(count, grad, torch.float32) + offset) * _step(size, count, scale)
        result = added_up(result, axis, positions.long().clamp(max=size - 1), size)
    return result.to(grad.dtype)


def _scale_at(scales: Sequence[float | None], axis: int) -> float | None:
    """Trailing arguments that are at their default do not reach a lowering."""
    return scales[axis - 2] if axis - 2 < len(scales) else None


def _step(size: int, count: int, scale: float | None) -> float:
    """How far apart the result's elements lie in the source."""
    return 1 / scale if scale is not None and scale > 0 else size / count


def _linear_weights(positions: Tensor) -> tuple[Tensor, Tensor]:
    positions = positions.clamp(min=0)
    first = positions.floor()
    fraction = positions - first
    return first.long(), torch.stack([1 - fraction, fraction], 1)


def _cubic_weights(positions: Tensor) -> tuple[Tensor, Tensor]:
    first = positions.floor() - 1
    distances = (positions[:, None] - first[:, None] - counting(4, positions)).abs()
    near = ((_CUBIC + 2) * distances - (_CUBIC + 3)) * distances * distances + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * _CUBIC
    return first.long(), near.where(distances <= 1, far)


def _interpolation_backward(
    weigh: Callable[[Tensor], tuple[Tensor, Tensor]],
    grad: Tensor,
    output_size: Sizes,
    input_size: Sizes,
    align_corners: bool,
    *scales: float | None,
) -> Tensor:
    """`weigh` gives the first element that each position reads, and a weight for each it reads."""
    require_floats(grad)
    result = widened(grad)
    is_copy = list(output_size) == list(input_size[2:])
    for axis, count in enumerate(output_size, 2):
        size = input_size[axis]
        if is_copy or (size == count and weigh is _linear_weights):
            continue
        numbers = counting(count, grad, result.dtype)
        if align_corners:
            positions = numbers * ((size - 1) / max(count - 1, 1))
        else:
            positions = (numbers + 0.5) * _step(size, count, _scale_at(scales, axis)) - 0.5
        first, weights = weigh(positions)
        places = (first[:, None] + counting(weights.shape[1], grad)).clamp(0, size - 1)
        shares = result.unsqueeze(axis + 1)
        result = added_up(shares * along(weights, shares, axis), axis, places, size)
    return result.to(grad.dtype)


def _replication_backward(grad: Tensor, x: Tensor, padding: Sizes) -> Tensor:
    require_floats(grad, x)
    decline_if(not x.numel() or not grad.numel(), "an empty tensor")
    result = widened(grad)
    for k, (before, after) in enumerate(zip(padding[::2], padding[1::2], strict=True)):
        axis = x.dim() - 1 - k
        size = x.shape[axis]
        places = (counting(size + before + after, x) - before).clamp(0, size - 1)
        require(result.shape[axis] == len(places))
        result = added_up(result, axis, places, size)
    require(result.shape == x.shape)
    return in_format_of(result.to(x.dtype), x)


for _axes, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    lowers(f"upsample_nearest{_axes}d_backward")(partial(_nearest_backward, 0))
    lowers(f"_upsample_nearest_exact{_axes}d_backward")(partial(_nearest_backward, 0.5))
    lowers(f"upsample_{_linear}{_axes}d_backward")(
        partial(_interpolation_backward, _linear_weights)
    )
    lowers(f"replication_pad{_axes}d_backward")(_replication_backward)
lowers("upsample_bicubic2d_backward")(partial(_interpolation_backward, _cubic_weights))


def _coordinates(grid: Tensor, size: int, align_corners: bool, border: bool) -> tuple[Tensor, Any]:
    """Where a grid from -1 to 1 points along an axis, and the derivative of that."""
    slope = (size - 1) / 2 if align_corners else size / 2
    positions = (grid + 1) * slope - (0 if align_corners else 0.5)
    if not border:
        return positions, slope
    is_free = (positions > 0) & (positions < size - 1)
    return positions.clamp(0, size - 1), is_free.to(grid.dtype) * slope


@lowers("grid_sampler_2d_backward")
def grid_sample_backward(
    grad: Tensor,
    x: Tensor,
    grid: Tensor,
    mode: int,
    padding_mode: int,
    align_corners: bool,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor]:
    """The gradients of the image and of the grid."""
    decline_if(mode != _BILINEAR or padding_mode not in (_ZEROS, _BORDER), "this mode")
    decline_if(not x.numel() or not grid.numel(), "an empty tensor")
    require_floats(grad, x, grid)
    count, channels, height, width = x.shape
    require(grid.shape == (count, *grad.shape[2:], 2) and grad.shape[:2] == (count, channels))
    images, grads = widened(x).flatten(2), widened(grad).flatten(2)
    points = widened(grid).reshape(count, 1, -1, 2)
    across, across_slope = _coordinates(
        points[..., 0], width, align_corners, padding_mode == _BORDER
    )
    down, down_slope = _coordinates(points[..., 1], height, align_corners, padding_mode == _BORDER)

    x_grad = images.new_zeros(images.shape)
    across_grad = down_grad = torch.zeros_like(across)
    for below, right in product((0, 1), repeat=2):
        row, column = down.floor() + below, across.floor() + right
        row_weight, column_weight = 1 - (down - row).abs(), 1 - (across - column).abs()
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        places = row.where(inside, 0).long() * width + column.where(inside, 0).long()
        places = places.expand(grads.shape)
        if wanted[0]:
            x_grad.scatter_add_(2, places, (grads * (row_weight * column_weight)).where(inside, 0))
        pull = (images.gather(2, places) * grads).sum(1, keepdim=True).where(inside, 0)
        across_grad = across_grad + pull * row_weight * (2 * right - 1)
        down_grad = down_grad + pull * column_weight * (2 * below - 1)
    grid_grad = torch.stack([across_grad * across_slope, down_grad * down_slope], -1)
    return x_grad.view(x.shape).to(x.dtype) if wanted[0] else None, grid_grad.view(grid.shape).to(
        x.dtype
    )
