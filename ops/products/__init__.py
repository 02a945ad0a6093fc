"""Matrix products. Products of 16-bit floats are added up in float32, and rounded once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from ...registry import Array, DType, Placement, Spec, Tensor, define_op, register_decomposition
from ..arguments import (
    as_flag,
    broadcast_together,
    inferred,
    require_dtype,
    require_rank,
    require_same_dtype,
    require_shape,
)
from ..dtype_groups import NUMBERS
from ..elementwise.conversion import in_dtype, widened
from ..elementwise.table import add
from ..error_bounds import register_sum_of_products
from ..layout import Shape


def like_first(name: str, known: Mapping[str, Spec], attrs: Any) -> DType | None:
    """The rule that gives a list the dtype of the op's first tensor."""
    return next((spec.dtype for spec in known.values()), None)


def _swapped(shape: Shape, swap: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if swap else shape


@define_op(literals=like_first)
def matmul(
    x: Tensor,
    y: Tensor,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    **_: Unpack[Placement],
) -> Tensor:
    """`x @ y` as in NumPy: the leading axes broadcast, and either side may be a vector.

    Args:
        x: Floats, or integers, whose sums wrap round.
        y: Of x's dtype.
        transpose_x: Swap the last two axes of `x` first. A vector stays as it is.
        transpose_y: The same for `y`.
    """
    require_dtype("x", x, NUMBERS)
    require_same_dtype("y", y, "x", x)
    require_rank("x", x, 1)
    require_rank("y", y, 1)
    transpose_x = as_flag("transpose_x", transpose_x) and x.ndim > 1
    transpose_y = as_flag("transpose_y", transpose_y) and y.ndim > 1
    left, right = _swapped(x.shape, transpose_x), _swapped(y.shape, transpose_y)
    depth, columns = (right[-2], right[-1:]) if y.ndim > 1 else (right[0], ())
    if left[-1] != depth:
        raise ValueError(
            f"x of shape {x.shape} has rows of {left[-1]} elements, "
            f"but y of shape {y.shape} has columns of {depth}"
        )
    batch = broadcast_together(left[:-2], right[:-2])
    if batch is None:
        raise ValueError(
            f"the leading axes of x of shape {x.shape} and y of shape {y.shape} "
            "do not broadcast together"
        )
    result = Spec(batch + left[-2:-1] + columns, x.dtype)
    return inferred(result, transpose_x=transpose_x, transpose_y=transpose_y)


def _matmul(x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Array:
    return np.asarray((x.mT if transpose_x else x) @ (y.mT if transpose_y else y))


register_sum_of_products(
    matmul, _matmul, lambda x, y, *, transpose_x, transpose_y: x.shape[-2 if transpose_x else -1]
)


def require_bias(bias: Spec | None, x: Spec, outputs: int) -> None:
    """Refuse a bias that does not have x's dtype and one element for each output."""
    if bias is not None:
        require_same_dtype("bias", bias, "x", x)
        require_shape("bias", bias, (outputs,), "one element for each output")


@define_op(literals=like_first)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, **_: Unpack[Placement]) -> Tensor:
    """`x @ weight.T + bias`, for floats of one dtype.

    Args:
        x: Of shape [..., K].
        weight: Of shape [N, K], as PyTorch keeps it.
        bias: Of shape [N].
    """
    require_dtype("x", x)
    require_rank("x", x, 1)
    require_same_dtype("weight", weight, "x", x)
    if weight.ndim != 2 or weight.shape[1] != x.shape[-1]:
        raise ValueError(
            f"weight must have shape (N, {x.shape[-1]}) for x of shape {x.shape}, "
            f"not {weight.shape}"
        )
    require_bias(bias, x, weight.shape[0])
    return Spec((*x.shape[:-1], weight.shape[0]), x.dtype)


def matmul_with_bias(x: Tensor, y: Tensor, bias: Tensor | None, *, transpose_y: bool) -> Tensor:
    """For decompositions: a product and a bias that broadcasts to it, with a single rounding."""
    if bias is None:
        return matmul(x, y, transpose_y=transpose_y)
    product = matmul(widened(x), widened(y), transpose_y=transpose_y)
    return in_dtype(add(product, widened(bias)), x.dtype)


@register_decomposition(linear)
def _linear_in_steps(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return matmul_with_bias(x, weight, bias, transpose_y=True)


def _linear(x: Array, weight: Array, bias: Array | None) -> Array:
    return np.asarray(x @ weight.T if bias is None else x @ weight.T + bias)


register_sum_of_products(linear, _linear, lambda x, weight, bias: x.shape[-1] + 1)
