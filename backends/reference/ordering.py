"""Finding the greatest elements, sorting, and pooling."""

from __future__ import annotations

from itertools import product

import numpy as np

from ... import ops
from ...ops.arguments import Pair
from ...ops.convolution.windows import Window
from ...ops.dtype_groups import MODEL_DTYPES, NUMBERS
from ...ops.formats import FLOAT32, FLOATS
from ...ops.pooling import pooled_size
from ...registry import Array
from .declaration import kernel


def comparable(x: Array) -> Array:
    """The same values, in a dtype in which NumPy ranks NaN as it does in its own."""
    return x.astype(FLOAT32) if x.dtype in FLOATS and x.itemsize == 2 else x


@kernel(ops.argmax, MODEL_DTYPES)
def argmax(x: Array, *, axis: int, keepdims: bool) -> Array:
    return np.asarray(comparable(x).argmax(axis, keepdims=keepdims and x.ndim > 0))


@kernel(ops.argmin, MODEL_DTYPES)
def argmin(x: Array, *, axis: int, keepdims: bool) -> Array:
    return np.asarray(comparable(x).argmin(axis, keepdims=keepdims and x.ndim > 0))


@kernel(ops.argsort, MODEL_DTYPES)
def argsort(x: Array, *, axis: int, descending: bool) -> Array:
    keys = np.atleast_1d(comparable(x))
    if not descending:
        return keys.argsort(axis, kind="stable").reshape(x.shape)
    # Sorting the reversed axis, and reversing the result, leaves equal elements in their order.
    from_end = np.flip(np.flip(keys, axis).argsort(axis, kind="stable"), axis)
    return np.asarray(keys.shape[axis] - 1 - from_end).reshape(x.shape)


@kernel(ops.topk, MODEL_DTYPES)
def topk(x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    indices = argsort(x, axis=axis, descending=largest).take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


@kernel(ops.max_pool2d, NUMBERS)
def max_pool2d(
    x: Array, *, kernel_size: Pair, ceil_mode: bool, **attrs: Pair
) -> tuple[Array, Array]:
    window = Window(kernel_size, **attrs)
    height, width = x.shape[-2:]
    size = pooled_size(window, x.shape, ceil_mode)
    tops, lefts = (np.arange(size[k]) * window.stride[k] - window.padding[k] for k in (0, 1))
    images = x.reshape(*x.shape[:-2], height * width)
    values, indices = np.zeros((*x.shape[:-2], *size), x.dtype), np.full((*x.shape[:-2], *size), -1)
    for down, across in product(*map(range, kernel_size)):
        rows = tops[:, None] + down * window.dilation[0]
        columns = lefts + across * window.dilation[1]
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        places = np.where(inside, rows * width + columns, 0)
        met = images[..., places]
        wins = inside & ((indices < 0) | (met > values) | np.isnan(met))
        values, indices = np.where(wins, met, values), np.where(wins, places, indices)
    return values, indices
