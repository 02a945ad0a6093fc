"""Reading and writing elements at places that a tensor of indices names.

An index is int32 or int64. Its values are checked before any kernel runs.
"""

from __future__ import annotations

import math
from typing import Any, Literal, Unpack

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
from ..arguments import (
    as_axis,
    as_choice,
    as_integer,
    inferred,
    require_dtype,
    require_same_dtype,
    require_shape,
)
from ..dtype_groups import ALL_DTYPES, INDEX_DTYPES, INT64, MODEL_DTYPES
from ..elementwise.conversion import in_dtype
from ..elementwise.selection import where
from ..elementwise.table import add, less_than, multiply
from ..error_bounds import as_float64
from ..formats import FLOAT_FORMATS, FLOATS
from ..layout import Shape, split_shape, with_length
from ..movement.filling import arange
from .checks import index_check


def _indexed_axis(x: Spec, index: Spec, axis: Any) -> int:
    require_dtype("x", x, ALL_DTYPES)
    require_dtype("index", index, INDEX_DTYPES)
    return as_axis("axis", axis, x.shape)


def _gathered_shape(x: Spec, index: Spec, axis: int) -> Shape:
    return x.shape[:axis] + index.shape + x.shape[axis + 1 :]


def _require_aligned(x: Spec, index: Spec, axis: int) -> None:
    if index.ndim != x.ndim or with_length(index.shape, axis, x.shape[axis]) != x.shape:
        raise ValueError(
            f"index has shape {index.shape} and x has {x.shape}, "
            f"but they may differ only along axis {axis}"
        )


def _infer_update(x: Spec, values: Spec, axis: int, reduce: Any) -> Spec:
    require_same_dtype("values", values, "x", x)
    if as_choice("reduce", reduce, ("assign", "add")) == "add":
        require_dtype("x", x, MODEL_DTYPES)
    return inferred(x, index_check(x.shape[axis]), axis=axis)


def _values_like_x(name: str, known: Any, attrs: Any) -> DType | None:
    return known["x"].dtype if name == "values" else None


@define_op
def gather(x: Tensor, index: Tensor, *, axis: int = 0, **_: Unpack[Placement]) -> Tensor:
    """The slices of `x` that `index` names along an axis, as in `np.take`.

    In the result, the axes of `index` stand in place of that axis. No index may be negative.
    """
    axis = _indexed_axis(x, index, axis)
    result = Spec(_gathered_shape(x, index, axis), x.dtype)
    return inferred(result, index_check(x.shape[axis]), axis=axis)


@define_op(in_place=("x",), literals=_values_like_x)
def scatter(
    x: Tensor,
    index: Tensor,
    values: Tensor,
    *,
    axis: int = 0,
    reduce: Literal["assign", "add"] = "assign",
    **_: Unpack[Placement],
) -> Tensor:
    """Write `values` to the slices of `x` that `gather` would read, in place.

    Args:
        values: Of x's dtype, and of the shape that `gather` would return.
        reduce: With "assign", the last of several values for one place is kept. With "add",
            they are all added to what is there.
    """
    axis = _indexed_axis(x, index, axis)
    require_shape("values", values, _gathered_shape(x, index, axis), "a slice for each index")
    return _infer_update(x, values, axis, reduce)


@define_op
def take_along_axis(x: Tensor, index: Tensor, *, axis: int, **_: Unpack[Placement]) -> Tensor:
    """One element for each index: along axis 1, element `[i, j]` is `x[i, index[i, j]]`.

    `index` has x's shape, except along the axis. No index may be negative.
    """
    axis = _indexed_axis(x, index, axis)
    _require_aligned(x, index, axis)
    return inferred(Spec(index.shape, x.dtype), index_check(x.shape[axis]), axis=axis)


@define_op(in_place=("x",), literals=_values_like_x)
def put_along_axis(
    x: Tensor,
    index: Tensor,
    values: Tensor,
    *,
    axis: int,
    reduce: Literal["assign", "add"] = "assign",
    **_: Unpack[Placement],
) -> Tensor:
    """Write `values` to the elements of `x` that `take_along_axis` would read, in place.

    `values` has the shape of `index`, and `reduce` is as in `scatter`.
    """
    axis = _indexed_axis(x, index, axis)
    _require_aligned(x, index, axis)
    require_shape("values", values, index.shape, "like index")
    return _infer_update(x, values, axis, reduce)


@define_op
def wrap_index(index: Tensor, *, size: int, **_: Unpack[Placement]) -> Tensor:
    """Check indices that may count from the end of an axis, and count them from its start.

    Each must be from `-size` to `size - 1`. The result is int64.
    """
    require_dtype("index", index, INDEX_DTYPES)
    size = as_integer("size", size, 0, 2**63 - 1)
    return inferred(Spec(index.shape, INT64), index_check(size, from_end=True), size=size)


def _flat_index(shape: Shape, index: Tensor, axis: int) -> Tensor:
    """Where each element that `index` names along an axis lies in a flat tensor of this shape."""
    outer, length, inner = split_shape(shape, axis)
    places = in_dtype(index, INT64).reshape((outer, index.shape[axis], inner))
    if inner != 1:
        places = add(multiply(places, inner), arange(count=inner))
    starts = arange(count=outer, step=length * inner).reshape((outer, 1, 1))
    return add(places, starts).reshape(index.shape)


@register_decomposition(take_along_axis)
def _take_flat(x: Tensor, index: Tensor, *, axis: int) -> Tensor:
    return gather(x.reshape((x.size,)), _flat_index(x.shape, index, axis))


@register_decomposition(put_along_axis)
def _put_flat(x: Tensor, index: Tensor, values: Tensor, *, axis: int, reduce: Any) -> Tensor:
    places = _flat_index(x.shape, index, axis)
    return scatter(x.reshape((x.size,)), places, values, reduce=reduce).reshape(x.shape)


@register_decomposition(wrap_index)
def _add_size(index: Tensor, *, size: int) -> Tensor:
    index = in_dtype(index, INT64)
    return where(less_than(index, 0), add(index, size), index)


def flat_places(shape: Shape, index: Array, axis: int, *, aligned: bool) -> Array:
    """The place in a flat tensor of each value of `put_along_axis` (aligned) or of `scatter`."""
    outer, length, inner = split_shape(shape, axis)
    along = index.reshape(outer, index.shape[axis], inner) if aligned else index.reshape(-1, 1)
    places = (np.arange(outer).reshape(-1, 1, 1) * length + along) * inner + np.arange(inner)
    return np.asarray(places).reshape(-1)


def _register_sum_error(op: Any, *, aligned: bool) -> None:
    @register_error_bound(op)
    @np.errstate(all="ignore")
    def error(x: Array, index: Array, values: Array, *, axis: int, reduce: str) -> Any:
        if reduce == "assign" or x.dtype not in FLOATS:
            return None
        # A kernel may round to x's dtype after each value that it adds, as PyTorch does.
        epsilon = math.ldexp(1, -FLOAT_FORMATS[x.dtype].mantissa_bits)
        places = flat_places(x.shape, index, axis, aligned=aligned)
        counts = np.bincount(places, minlength=x.size).reshape(x.shape)
        added = np.bincount(places, np.abs(as_float64(values)).ravel() * epsilon, x.size)
        return counts * (np.abs(as_float64(x)) * epsilon + added.reshape(x.shape))


_register_sum_error(scatter, aligned=False)
_register_sum_error(put_along_axis, aligned=True)
