"""Copies, and tensors made from attributes."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.dtype_groups import ALL_DTYPES, MODEL_DTYPES, NUMBERS
from ...ops.formats import FLOATS
from ...ops.layout import Shape
from ...registry import Array, DType, as_strided
from .conversion import encode
from .declaration import kernel


def _view(x: Array, shape: Shape, strides: Shape, offset: int) -> Array:
    (step,) = x.strides
    view: Array = as_strided(x, shape, [stride * step for stride in strides], offset * step)
    return view


@kernel(ops.strided_copy, ALL_DTYPES)
def strided_copy(x: Array, *, shape: Shape, strides: Shape, offset: int, out: Array) -> None:
    if out.size:
        out[...] = _view(x, shape, strides, offset)


@kernel(ops.strided_update, ALL_DTYPES)
def strided_update(x: Array, values: Array, *, strides: Shape, offset: int) -> None:
    if values.size:
        _view(x, values.shape, strides, offset)[...] = values


@kernel(ops.assign, ALL_DTYPES)
def assign(x: Array, *, out: Array) -> None:
    out[...] = x


@kernel(ops.concat, ALL_DTYPES)
def concat(xs: list[Array], *, axis: int, out: Array) -> None:
    np.concatenate(xs, axis, out=out)


@kernel(ops.full, MODEL_DTYPES)
def full(*, shape: Shape, value: float, dtype: DType) -> Array:
    return np.full(shape, value, dtype)


@kernel(ops.arange, NUMBERS)
def arange(*, count: int, start: float, step: float, dtype: DType) -> Array:
    numbers = start + np.arange(count) * step
    return encode(numbers, dtype) if dtype in FLOATS else numbers.astype(dtype)
