"""Pooling over the last two axes."""

from __future__ import annotations

import math
from typing import Unpack

from ...registry import Placement, Spec, Tensor, define_op, register_decomposition
from ..arguments import Pair, as_flag, inferred, require_dtype
from ..convolution.windows import Window, as_window
from ..dtype_groups import INT64, NUMBERS
from ..elementwise.selection import where
from ..elementwise.table import add, isnan, less_than
from ..formats import FLOATS
from ..indexing import gather, take_along_axis
from ..layout import Shape
from ..movement.filling import arange
from ..ordering import Selected, argmax
from ..reductions import reduce_max


def pooled_size(window: Window, image: Shape, ceil_mode: bool) -> Pair:
    """How many windows there are. With `ceil_mode` the last may hang over the padding's end."""
    if not ceil_mode:
        return window.positions(image)
    rows, columns = (
        # The last window must still start within the image.
        min(-((span - length - 2 * padding) // stride), (length + padding - 1) // stride) + 1
        for length, span, stride, padding in zip(
            image[-2:], window.span, window.stride, window.padding, strict=True
        )
    )
    return (rows, columns) if min(rows, columns) > 0 else window.positions(image)


def _inside(window: Window, axis: int, position: int, length: int) -> range:
    """The places along the height (axis 0) or the width that one window meets within the image."""
    start, gap = position * window.stride[axis] - window.padding[axis], window.dilation[axis]
    return range(start if start >= 0 else start % gap, min(start + window.span[axis], length), gap)


@define_op
def max_pool2d(
    x: Tensor,
    *,
    kernel_size: int | Pair,
    stride: int | Pair | None = None,
    padding: int | Pair = 0,
    dilation: int | Pair = 1,
    ceil_mode: bool = False,
    **_: Unpack[Placement],
) -> Selected:
    """The greatest element of each window, and its index `row * W + column`, as in PyTorch.

    Of equal elements the first is chosen. The last NaN is chosen over any number. For the
    gradient, add that of the values at the indices, with `put_along_axis`.

    Args:
        x: Floats or integers, of shape [..., H, W].
        stride: By default `kernel_size`.
        padding: At most half of the window. It is never chosen.
        ceil_mode: Keep a last window that does not fit whole.
    """
    require_dtype("x", x, NUMBERS)
    if x.ndim < 2 or 0 in x.shape[-2:]:
        raise ValueError(f"x must end in a height and a width that are not 0, not shape {x.shape}")
    window = as_window(kernel_size, kernel_size if stride is None else stride, padding, dilation)
    ceil_mode = as_flag("ceil_mode", ceil_mode)
    size = pooled_size(window, x.shape, ceil_mode)
    for axis, length in enumerate(x.shape[-2:]):
        if window.padding[axis] > window.span[axis] // 2:
            raise ValueError(f"padding {window.padding} is over half of the window's {window.span}")
        # Only a dilated window can step over the whole image.
        if window.dilation[axis] > length and not all(
            _inside(window, axis, position, length) for position in range(size[axis])
        ):
            raise ValueError(f"with dilation {window.dilation}, a window holds nothing but padding")
    shape = (*x.shape[:-2], *size)
    outputs = Selected(Spec(shape, x.dtype), Spec(shape, INT64))
    return inferred(outputs, kernel_size=window.size, ceil_mode=ceil_mode, **window.attrs())


def _members(window: Window, axis: int, count: int, length: int) -> list[list[int]]:
    """The places that each window meets. One that meets padding repeats its last place."""
    met = [list(_inside(window, axis, position, length)) for position in range(count)]
    return [places + places[-1:] * (window.size[axis] - len(places)) for places in met]


@register_decomposition(max_pool2d)
def _gather_then_choose(
    x: Tensor, *, kernel_size: Pair, ceil_mode: bool, **attrs: Pair
) -> Selected:
    window = Window(kernel_size, **attrs)
    height, width = x.shape[-2:]
    rows, columns = pooled_size(window, x.shape, ceil_mode)
    down = gather(arange(count=height, step=width), _members(window, 0, rows, height))
    across = gather(arange(count=width), _members(window, 1, columns, width))
    places = add(down.reshape((rows, 1, -1, 1)), across.reshape((columns, 1, -1)))
    count, members = rows * columns, math.prod(kernel_size)
    places = places.reshape((count, members))

    images = x.reshape((math.prod(x.shape[:-2]), height * width))
    windows = gather(images, places, axis=1)
    chosen = add(argmax(windows), arange(count=count, step=members))
    indices = gather(places.reshape((places.size,)), chosen)
    if x.dtype in FLOATS:
        last_nan = reduce_max(where(isnan(windows), places, -1), axis=-1)
        indices = where(less_than(last_nan, 0), indices, last_nan)
    shape = (*x.shape[:-2], rows, columns)
    return Selected(take_along_axis(images, indices, axis=1).reshape(shape), indices.reshape(shape))
