"""Ops that rank the elements along one axis. Of equal elements the first comes first.

NaN ranks above every number, except in `argmin`, which also finds it.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

from ...registry import Placement, Spec, Tensor, define_op, register_decomposition
from ..arguments import as_axis, as_flag, as_integer, as_single_axis, inferred, require_dtype
from ..dtype_groups import INT64, MODEL_DTYPES
from ..elementwise.decompositions import in_reverse_order
from ..indexing import take_along_axis
from ..layout import with_length
from ..movement import assign
from ..views import narrow


class Selected(NamedTuple):
    """Chosen elements, and the int64 places where they were found."""

    values: Tensor
    indices: Tensor


def _infer_place(x: Spec, axis: Any, keepdims: Any) -> Spec:
    require_dtype("x", x, MODEL_DTYPES)
    axis, keepdims = as_single_axis(axis, x), as_flag("keepdims", keepdims)
    if x.ndim and x.shape[axis] == 0:
        raise ValueError(f"axis {axis} of shape {x.shape} has no element to choose")
    kept = (1,) if keepdims and x.ndim else ()
    shape = x.shape[:axis] + kept + x.shape[axis + 1 :]
    return inferred(Spec(shape, INT64), axis=axis, keepdims=keepdims)


@define_op
def argmax(x: Tensor, *, axis: int = -1, keepdims: bool = False, **_: Unpack[Placement]) -> Tensor:
    """The int64 index of the first greatest element along an axis, or of the first NaN."""
    return _infer_place(x, axis, keepdims)


@define_op
def argmin(x: Tensor, *, axis: int = -1, keepdims: bool = False, **_: Unpack[Placement]) -> Tensor:
    """The int64 index of the first least element along an axis, or of the first NaN."""
    return _infer_place(x, axis, keepdims)


@register_decomposition(argmin)
def _argmin(x: Tensor, *, axis: int, keepdims: bool) -> Tensor:
    return argmax(in_reverse_order(x), axis=axis, keepdims=keepdims)


@define_op
def argsort(
    x: Tensor, *, axis: int = -1, descending: bool = False, **_: Unpack[Placement]
) -> Tensor:
    """The int64 indices that sort `x` along an axis. Equal elements keep their order."""
    require_dtype("x", x, MODEL_DTYPES)
    return inferred(
        Spec(x.shape, INT64),
        axis=as_single_axis(axis, x),
        descending=as_flag("descending", descending),
    )


@define_op
def topk(
    x: Tensor, *, k: int, axis: int = -1, largest: bool = True, **_: Unpack[Placement]
) -> Selected:
    """The `k` greatest elements along an axis, or the least, in order and with their indices."""
    require_dtype("x", x, MODEL_DTYPES)
    axis = as_axis("axis", axis, x.shape)
    k = as_integer("k", k, 0, x.shape[axis])
    shape = with_length(x.shape, axis, k)
    outputs = Selected(Spec(shape, x.dtype), Spec(shape, INT64))
    return inferred(outputs, k=k, axis=axis, largest=as_flag("largest", largest))


@register_decomposition(topk)
def _sort_then_cut(x: Tensor, *, k: int, axis: int, largest: bool) -> Selected:
    indices = assign(narrow(argsort(x, axis=axis, descending=largest), axis, 0, k))
    return Selected(take_along_axis(x, indices, axis=axis), indices)
