"""Choosing between two tensors, element by element."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from ...registry import DType, Placement, Spec, Tensor, define_op
from ..arguments import broadcast_shape, require_dtype, require_same_dtype
from ..dtype_groups import MODEL_DTYPES
from ..formats import BOOL


def _like_the_other_side(
    name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]
) -> DType | None:
    other = known.get("y" if name == "x" else "x")
    return None if name == "condition" or other is None else other.dtype


@define_op(key="x", literals=_like_the_other_side)
def where(condition: Tensor, x: Tensor, y: Tensor, **_: Unpack[Placement]) -> Tensor:
    """`x` where `condition` is true and `y` elsewhere, with broadcasting.

    Args:
        condition: bool.
        x: A float, an integer or bool. A Python number takes y's dtype.
        y: Of x's dtype, which a Python number takes too.
    """
    require_dtype("condition", condition, (BOOL,))
    require_dtype("x", x, MODEL_DTYPES)
    require_same_dtype("y", y, "x", x)
    return Spec(broadcast_shape(condition=condition, x=x, y=y), x.dtype)
