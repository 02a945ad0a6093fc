"""Ops that copy elements, bit for bit and of any dtype. `filling.py` has those that make them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from ...registry import Layout, Placement, Spec, Tensor, define_op, register_decomposition
from ...registry.core.strides import overlaps_itself
from ..arguments import (
    as_axis,
    as_integer,
    as_integers,
    inferred,
    require_dtype,
    require_same_dtype,
)
from ..dtype_groups import ALL_DTYPES
from ..formats import UINT8
from ..layout import Shape, with_length
from ..views import dense_strides


def _strides_within(x: Spec, shape: Shape, strides: Any, offset: int) -> Shape:
    """The attribute `strides` of a view that must lie within `x`."""
    require_dtype("x", x, ALL_DTYPES)
    if x.ndim != 1:
        raise ValueError(f"x must have one dimension, not shape {x.shape}")
    steps = as_integers("strides", strides)
    if len(steps) != len(shape):
        raise ValueError(f"strides {steps} must have an entry for each axis of shape {shape}")
    reaches = [step * (size - 1) for size, step in zip(shape, steps, strict=True)]
    first = offset + sum([reach for reach in reaches if reach < 0])
    last = offset + sum([reach for reach in reaches if reach > 0])
    if (first < 0 or last >= x.shape[0]) and 0 not in shape:
        raise ValueError(f"the view reaches from element {first} to {last}, but x has {x.size}")
    return steps


@define_op
def strided_copy(
    x: Tensor,
    *,
    shape: Sequence[int],
    strides: Sequence[int],
    offset: int = 0,
    **_: Unpack[Placement],
) -> Tensor:
    """A copy of a view: element `[i, j]` is `x[offset + i * strides[0] + j * strides[1]]`.

    Args:
        x: One dimension, of any dtype.
        shape: The shape of the result.
        strides: One for each axis, in elements. They may be zero or negative.
        offset: Where the first element lies in `x`.
    """
    shape, offset = as_integers("shape", shape, 0), as_integer("offset", offset, 0)
    strides = _strides_within(x, shape, strides, offset)
    return inferred(Spec(shape, x.dtype), shape=shape, strides=strides, offset=offset)


@define_op(in_place=("x",))
def strided_update(
    x: Tensor, values: Tensor, *, strides: Sequence[int], offset: int = 0, **_: Unpack[Placement]
) -> Tensor:
    """Write `values` to a view of `x`, in place. The view is as in `strided_copy`.

    It has the shape of `values`, and no two of its elements may lie in the same place.
    """
    offset = as_integer("offset", offset, 0)
    strides = _strides_within(x, values.shape, strides, offset)
    require_same_dtype("values", values, "x", x)
    # With elements of one byte, the strides count bytes too.
    if overlaps_itself(Layout(values.shape, UINT8, strides)):
        raise ValueError(f"with strides {strides}, values of shape {values.shape} overlap")
    return inferred(x, strides=strides, offset=offset)


@define_op
def assign(x: Tensor, **_: Unpack[Placement]) -> Tensor:
    """A copy of `x`, which may have any dtype. With `out=`, it copies one view into another."""
    require_dtype("x", x, ALL_DTYPES)
    return x


@register_decomposition(assign)
def _copy_all(x: Tensor) -> Tensor:
    return strided_copy(x.reshape((x.size,)), shape=x.shape, strides=dense_strides(x.shape))


@define_op(tensor_list="xs")
def concat(xs: Sequence[Tensor], *, axis: int = 0, **_: Unpack[Placement]) -> Tensor:
    """Join tensors along an axis. They have one dtype, and differ in shape only along that axis."""
    first = xs[0]
    require_dtype("xs[0]", first, ALL_DTYPES)
    axis = as_axis("axis", axis, first.shape)
    rest = with_length(first.shape, axis, 0)
    for place, x in enumerate(xs[1:], 1):
        require_same_dtype(f"xs[{place}]", x, "xs[0]", first)
        if x.ndim != first.ndim or with_length(x.shape, axis, 0) != rest:
            raise ValueError(
                f"xs[{place}] has shape {x.shape} and xs[0] has {first.shape}, "
                f"but they may differ only along axis {axis}"
            )
    length = sum(x.shape[axis] for x in xs)
    return inferred(Spec(with_length(rest, axis, length), first.dtype), axis=axis)
