"""The convolutions in float64: one matrix product for each element of the window."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ...registry import Array
from ..arguments import Pair
from .windows import Window


def taps(window: Window, positions: Pair) -> Iterator[tuple[Any, Any]]:
    """For each element of the window, its index, and the index of all that it meets in the image.

    Both begin with an ellipsis, and the image is the padded one.
    """
    for tap in product(*map(range, window.size)):
        steps = zip(tap, window.dilation, window.stride, positions, strict=True)
        met = [slice(at * gap, at * gap + count * step, step) for at, gap, step, count in steps]
        yield (..., *tap), (..., *met)


def padded(x: Array, padding: Pair) -> Array:
    """Images with zeros on all four sides."""
    return np.pad(x, [(0, 0), (0, 0), (padding[0],) * 2, (padding[1],) * 2])


def _by_group(images: Array, groups: int) -> Array:
    """[N, C, H, W] as [N, groups, C / groups, H * W]."""
    count, channels, height, width = images.shape
    return images.reshape(count, groups, channels // groups, height * width)


def _matrices(weight: Array, groups: int) -> Array:
    """One tap of a weight, as a contiguous matrix for each group."""
    return np.ascontiguousarray(weight).reshape(groups, len(weight) // groups, weight.shape[1])


def _with_bias(images: Array, bias: Array | None) -> Array:
    return images if bias is None else images + bias.reshape(-1, 1, 1)


def conv2d(x: Array, weight: Array, bias: Array | None, *, groups: int, **attrs: Pair) -> Array:
    """The formula of `ops.conv2d`."""
    window = Window(weight.shape[2:], **attrs)
    images, positions = padded(x, window.padding), window.positions(x.shape)
    result = np.zeros((len(x), len(weight), *positions))
    for tap, met in taps(window, positions):
        products = _matrices(weight[tap], groups) @ _by_group(images[met], groups)
        result += products.reshape(result.shape)
    return _with_bias(result, bias)


def conv2d_transpose(
    x: Array, weight: Array, bias: Array | None, *, output_padding: Pair, groups: int, **attrs: Pair
) -> Array:
    """The formula of `ops.conv2d_transpose`."""
    window = Window(weight.shape[2:], **attrs)
    height, width = window.covered(x.shape, output_padding)
    result = np.zeros((len(x), weight.shape[1] * groups, height, width))
    for tap, met in taps(window, x.shape[2:]):
        products = _matrices(weight[tap], groups).mT @ _by_group(x, groups)
        result[met] += products.reshape(result[met].shape)
    top, left = window.padding
    return _with_bias(result[..., top : height - top, left : width - left], bias)


def conv2d_weight_grad(
    x: Array, out_grad: Array, *, kernel_size: Pair, groups: int, **attrs: Pair
) -> Array:
    """The formula of `ops.conv2d_weight_grad`."""
    window = Window(kernel_size, **attrs)
    images = padded(x, window.padding)
    result = np.zeros((out_grad.shape[1], x.shape[1] // groups, *kernel_size))
    for tap, met in taps(window, out_grad.shape[2:]):
        products = _by_group(out_grad, groups) @ _by_group(images[met], groups).mT
        result[tap] = products.sum(0).reshape(result.shape[:2])
    return result
