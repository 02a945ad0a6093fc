"""Sums and absolute maxima along axes."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from ...registry import Array, DType, Placement, Spec, Tensor, define_op, register_error_bound
from ..arguments import as_axis, as_flag, inferred, is_integer, require_dtype
from ..formats import FLOAT32, FLOAT64, working_dtype

# How far a sum may lie from the exact one, relative to the sum of its terms' magnitudes.
SUM_TOLERANCE = {FLOAT32: 1e-6, FLOAT64: 1e-13}


def _infer_reduction(x: Spec, axis: Any, keepdims: Any, dtype: DType) -> Spec:
    """Kernels get `axis` as a sorted tuple of non-negative axes."""
    require_dtype("x", x)
    keepdims = as_flag("keepdims", keepdims)
    # As in NumPy, a 0-d tensor takes a lone axis of 0 or -1.
    if axis is None or (x.ndim == 0 and is_integer(axis) and axis in (0, -1)):
        axis = tuple(range(x.ndim))
    listed = axis if isinstance(axis, tuple) else (axis,)
    axes = tuple(sorted({as_axis("axis", entry, x.shape) for entry in listed}))
    if len(axes) < len(listed):
        raise ValueError(f"axis {axis} names an axis twice")
    shape = tuple(
        1 if index in axes else length
        for index, length in enumerate(x.shape)
        if keepdims or index not in axes
    )
    return inferred(Spec(shape, dtype), axis=axes, keepdims=keepdims)


@define_op
def reduce_sum(
    x: Tensor,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """Sum along `axis`, which is as in NumPy. The sum of 16-bit input is float32.

    At any length, the error is at most 1e-6 of the sum of the terms' magnitudes (1e-13 for
    float64), and a back end gives the same bits on every run.
    """
    return _infer_reduction(x, axis, keepdims, working_dtype(x.dtype))


@register_error_bound(reduce_sum)
def _sum_error(x: Array, *, axis: tuple[int, ...], keepdims: bool) -> Any:
    with np.errstate(all="ignore"):
        shares = np.abs(x.astype(np.float64)) * SUM_TOLERANCE[working_dtype(x.dtype)]
        return shares.sum(axis, keepdims=keepdims)


@define_op
def abs_max(
    x: Tensor,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """The largest magnitude along `axis`, which is as in NumPy, in x's dtype.

    It is NaN if any element is, and 0 where there are no elements.
    """
    return _infer_reduction(x, axis, keepdims, x.dtype)
