"""Logical ops on the truth of elements of any dtype."""

from __future__ import annotations

from typing import Unpack

from ...registry import Placement, Spec, Tensor, define_op
from ..arguments import broadcast_shape, require_dtype
from ..formats import BOOL, LOGICAL_INPUTS


def _infer_pair(x: Spec, y: Spec) -> Spec:
    require_dtype("x", x, LOGICAL_INPUTS)
    require_dtype("y", y, LOGICAL_INPUTS)
    return Spec(broadcast_shape(x, y), BOOL)


@define_op
def logical_and(x: Tensor, y: Tensor, **_: Unpack[Placement]) -> Tensor:
    """True where both `x` and `y` are non-zero, with broadcasting.

    The two sides may be any mix of bool, integer, float, complex and 8-bit float dtypes. Each is
    tested against zero in its own dtype: NaN and subnormals are true, and -0.0 is false.
    """
    return _infer_pair(x, y)


@define_op
def logical_or(x: Tensor, y: Tensor, **_: Unpack[Placement]) -> Tensor:
    """True where `x` or `y` is non-zero, with broadcasting. Dtypes are as in `logical_and`."""
    return _infer_pair(x, y)


@define_op
def logical_xor(x: Tensor, y: Tensor, **_: Unpack[Placement]) -> Tensor:
    """True where exactly one of `x` and `y` is non-zero, with broadcasting.

    Dtypes are as in `logical_and`.
    """
    return _infer_pair(x, y)


@define_op
def logical_not(x: Tensor, **_: Unpack[Placement]) -> Tensor:
    """True where `x` is zero, of either sign. Dtypes are as in `logical_and`."""
    require_dtype("x", x, LOGICAL_INPUTS)
    return Spec(x.shape, BOOL)
