"""Convolution of [N, C, H, W] images, and its two gradients, for floats of one dtype.

`stride`, `padding` and `dilation` are an integer, or one for the height and one for the width.
Kernels get pairs. With `groups`, the channels are split into that many separate convolutions.
"""

from __future__ import annotations

import math
from typing import Any, Unpack

from ...registry import Placement, Spec, Tensor, define_op, register_decomposition
from ..arguments import (
    Pair,
    as_integer,
    as_pair,
    inferred,
    require_dtype,
    require_same_dtype,
    require_shape,
)
from ..error_bounds import register_sum_of_products
from ..products import like_first, require_bias
from . import decompositions, formulas
from .windows import as_window


def _check_images(x: Spec, name: str, other: Spec, groups: Any) -> int:
    """Check `x` and the op's second tensor, and return the number of groups."""
    require_dtype("x", x)
    require_same_dtype(name, other, "x", x)
    for label, tensor in (("x", x), (name, other)):
        if tensor.ndim != 4 or 0 in tensor.shape[1:]:
            raise ValueError(
                f"{label} must have 4 dimensions, of which only the first may be empty, "
                f"not shape {tensor.shape}"
            )
    count = as_integer("groups", groups, 1)
    _require_shared("x", x.shape[1], count)
    return count


def _require_shared(name: str, channels: int, groups: int) -> None:
    if channels % groups:
        raise ValueError(f"{name} has {channels} channels, which {groups} groups cannot share")


@define_op(literals=like_first)
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: int | Pair = 1,
    padding: int | Pair = 0,
    dilation: int | Pair = 1,
    groups: int = 1,
    **_: Unpack[Placement],
) -> Tensor:
    """Slide `weight` over `x`, which is padded with zeros, as PyTorch's `conv2d` does.

    Args:
        x: Of shape [N, C, H, W].
        weight: Of shape [outputs, C / groups, height, width].
        bias: Of shape [outputs].
    """
    groups = _check_images(x, "weight", weight, groups)
    outputs, size = weight.shape[0], weight.shape[2:]
    require_shape("weight", weight, (outputs, x.shape[1] // groups, *size), "for x's channels")
    _require_shared("the result", outputs, groups)
    require_bias(bias, x, outputs)
    window = as_window(size, stride, padding, dilation)
    result = Spec((x.shape[0], outputs, *window.positions(x.shape)), x.dtype)
    return inferred(result, groups=groups, **window.attrs())


@define_op(literals=like_first)
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: int | Pair = 1,
    padding: int | Pair = 0,
    output_padding: int | Pair = 0,
    dilation: int | Pair = 1,
    groups: int = 1,
    **_: Unpack[Placement],
) -> Tensor:
    """The transposed convolution, which is also the gradient of `conv2d` by its image.

    Args:
        x: Of shape [N, C, H, W].
        weight: Of shape [C, outputs / groups, height, width].
        bias: Of shape [outputs].
        padding: How much is cut from each side of the result.
        output_padding: How much is added after the last row and column. It must be less than
            the stride or the dilation.
    """
    groups = _check_images(x, "weight", weight, groups)
    require_shape("weight", weight, (x.shape[1], *weight.shape[1:]), "for x's channels")
    outputs = weight.shape[1] * groups
    require_bias(bias, x, outputs)
    window = as_window(weight.shape[2:], stride, padding, dilation)
    extra = as_pair("output_padding", output_padding, 0)
    if any(extra[k] >= max(window.stride[k], window.dilation[k]) for k in (0, 1)):
        raise ValueError(f"output_padding {extra} must be less than the stride or the dilation")
    height, width = window.covered(x.shape, extra)
    size = height - 2 * window.padding[0], width - 2 * window.padding[1]
    if min(size) < 1:
        raise ValueError(
            f"padding {window.padding} leaves nothing of an image of {(height, width)}"
        )
    result = Spec((x.shape[0], outputs, *size), x.dtype)
    return inferred(result, output_padding=extra, groups=groups, **window.attrs())


@define_op(literals=like_first)
def conv2d_weight_grad(
    x: Tensor,
    out_grad: Tensor,
    *,
    kernel_size: int | Pair,
    stride: int | Pair = 1,
    padding: int | Pair = 0,
    dilation: int | Pair = 1,
    groups: int = 1,
    **_: Unpack[Placement],
) -> Tensor:
    """The gradient of `conv2d` by its weight, from its image and the gradient of its result."""
    groups = _check_images(x, "out_grad", out_grad, groups)
    outputs = out_grad.shape[1]
    _require_shared("out_grad", outputs, groups)
    window = as_window(kernel_size, stride, padding, dilation)
    shape = (x.shape[0], outputs, *window.positions(x.shape))
    require_shape("out_grad", out_grad, shape, "like the result of conv2d")
    result = Spec((outputs, x.shape[1] // groups, *window.size), x.dtype)
    return inferred(result, kernel_size=window.size, groups=groups, **window.attrs())


register_decomposition(conv2d)(decompositions.conv2d)
register_decomposition(conv2d_transpose)(decompositions.conv2d_transpose)
register_decomposition(conv2d_weight_grad)(decompositions.conv2d_weight_grad)

register_sum_of_products(
    conv2d, formulas.conv2d, lambda x, weight, bias, **_: math.prod(weight.shape[1:]) + 1
)
register_sum_of_products(
    conv2d_transpose,
    formulas.conv2d_transpose,
    lambda x, weight, bias, *, groups, **_: weight[:, 0].size // groups + 1,
    parts=lambda x, weight, bias, **_: math.prod(weight.shape[2:]) + 1,
)
register_sum_of_products(
    conv2d_weight_grad,
    formulas.conv2d_weight_grad,
    lambda x, out_grad, **_: out_grad[:, 0].size,
    parts=lambda x, out_grad, **_: len(x),
)
