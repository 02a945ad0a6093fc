"""Sums and extremes along axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from ...registry import (
    Array,
    DType,
    Placement,
    Spec,
    Tensor,
    define_op,
    register_decomposition,
    register_error_bound,
)
from ..arguments import as_axis, as_flag, as_single_axis, inferred, is_integer, require_dtype
from ..dtype_groups import INT64, MODEL_DTYPES
from ..elementwise.decompositions import in_reverse_order
from ..error_bounds import dot_error, register_formula
from ..formats import FLOAT32, FLOAT64, FLOATS, working_dtype
from ..layout import Shape

# How far a sum may lie from the exact one, relative to the sum of its terms' magnitudes.
SUM_TOLERANCE = {FLOAT32: 1e-6, FLOAT64: 1e-13}


def reduced(x: Spec, axis: Any, keepdims: Any) -> tuple[Shape, dict[str, Any]]:
    """The result's shape, and the attributes. Kernels get a sorted tuple of non-negative axes."""
    keepdims = as_flag("keepdims", keepdims)
    # As in NumPy, a 0-d tensor takes a lone axis of 0 or -1.
    if axis is None or (x.ndim == 0 and is_integer(axis) and axis in (0, -1)):
        axes = tuple(range(x.ndim))
    else:
        listed = axis if isinstance(axis, tuple | list) else (axis,)
        axes = tuple(sorted({as_axis("axis", entry, x.shape) for entry in listed}))
        if len(axes) < len(listed):
            raise ValueError(f"axis {axis} names an axis twice")
    shape = [
        1 if index in axes else length
        for index, length in enumerate(x.shape)
        if keepdims or index not in axes
    ]
    return tuple(shape), {"axis": axes, "keepdims": keepdims}


@define_op
def reduce_sum(
    x: Tensor,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """Sum along `axis`, which is as in NumPy. The sum of 16-bit input is float32.

    The sum of integers or bool is int64, and wraps round. For floats, at any length, the error is
    at most 1e-6 of the sum of the terms' magnitudes (1e-13 for float64), and a back end gives the
    same bits on every run.
    """
    require_dtype("x", x, MODEL_DTYPES)
    shape, attrs = reduced(x, axis, keepdims)
    return inferred(Spec(shape, working_dtype(x.dtype) if x.dtype in FLOATS else INT64), **attrs)


@register_error_bound(reduce_sum)
def _sum_error(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Any:
    if x.dtype not in FLOATS:
        return None
    with np.errstate(all="ignore"):
        shares = np.abs(x.astype(np.float64)) * SUM_TOLERANCE[working_dtype(x.dtype)]
        return shares.sum(axis, keepdims=keepdims)


@define_op
def abs_max(
    x: Tensor,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """The largest magnitude along `axis`, which is as in NumPy, in x's dtype.

    It is NaN if any element is, and 0 where there are no elements.
    """
    require_dtype("x", x)
    shape, attrs = reduced(x, axis, keepdims)
    return inferred(Spec(shape, x.dtype), **attrs)


def _infer_extreme(x: Spec, axis: Any, keepdims: Any) -> Spec:
    require_dtype("x", x, MODEL_DTYPES)
    shape, attrs = reduced(x, axis, keepdims)
    for each in attrs["axis"]:
        if x.shape[each] == 0:
            raise ValueError(f"axis {each} of shape {x.shape} has no element to choose")
    return inferred(Spec(shape, x.dtype), **attrs)


@define_op
def reduce_max(
    x: Tensor,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """The greatest element along `axis`, or NaN if there is one. For bool it is `any`."""
    return _infer_extreme(x, axis, keepdims)


@define_op
def reduce_min(
    x: Tensor,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """The least element along `axis`, or NaN if there is one. For bool it is `all`."""
    return _infer_extreme(x, axis, keepdims)


@register_decomposition(reduce_min)
def _reduce_min(x: Tensor, *, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    return in_reverse_order(reduce_max(in_reverse_order(x), axis=axis, keepdims=keepdims))


@register_error_bound(reduce_max)
@register_error_bound(reduce_min)
def _either_zero(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> float | None:
    """An error of 0 lets a kernel choose either of 0.0 and -0.0."""
    return 0.0 if x.dtype in FLOATS else None


@define_op
def cumsum(x: Tensor, *, axis: int = -1, **_: Unpack[Placement]) -> Tensor:
    """The running sum along an axis. Floats keep their dtype, and the rest become int64."""
    require_dtype("x", x, MODEL_DTYPES)
    result = Spec(x.shape, x.dtype if x.dtype in FLOATS else INT64)
    return inferred(result, axis=as_single_axis(axis, x))


def _running_sum(x: Array, *, axis: int) -> Array:
    return np.cumsum(x, axis, x.dtype if x.dtype in FLOATS else INT64).reshape(x.shape)


def _running_sum_error(dtype: DType, exact: Array, x: Array, *, axis: int) -> Array:
    terms = _running_sum(np.ones_like(x), axis=axis)
    return dot_error(_running_sum(np.abs(x), axis=axis), terms, dtype)


register_formula(cumsum, _running_sum, _running_sum_error)
