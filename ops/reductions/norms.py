"""The squared L2 norm and its gradient."""

from __future__ import annotations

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
from ..arguments import (
    as_dtype_among,
    factor_literals,
    inferred,
    require_dtype,
    require_one_element,
)
from ..elementwise import cast, multiply
from ..formats import FLOAT32, FLOAT64, FLOAT_FORMATS, working_dtype
from . import SUM_TOLERANCE, reduce_sum


@define_op
def squared_l2_norm(x: Tensor, *, dtype: Any = None, **_: Unpack[Placement]) -> Tensor:
    """The sum of `x * x`, with shape (1,), as accurate as `reduce_sum`.

    Args:
        x: float16, bfloat16, float32 or float64.
        dtype: The dtype of the squares and of the result: float32, or float64, which widens `x`
            before squaring. By default float32, or float64 for float64 input.
    """
    require_dtype("x", x)
    choices = (FLOAT64,) if x.dtype == FLOAT64 else (FLOAT32, FLOAT64)
    dtype = working_dtype(x.dtype) if dtype is None else as_dtype_among("dtype", dtype, choices)
    return inferred(Spec((1,), dtype), dtype=dtype)


@register_decomposition(squared_l2_norm)
def _square_then_sum(x: Tensor, *, dtype: DType) -> Tensor:
    wide = x if x.dtype == dtype else cast(x, dtype=dtype)
    return reduce_sum(multiply(wide, wide)).reshape((1,))


@register_error_bound(squared_l2_norm)
def _norm_error(x: Array, *, dtype: DType) -> Any:
    # A square that underflows is rounded by one kernel and kept by another that fuses the add.
    underflow = x.size * FLOAT_FORMATS[dtype].smallest
    with np.errstate(all="ignore"):
        squares = np.square(x.astype(np.float64))
        return np.array([squares.sum() * SUM_TOLERANCE[dtype] + underflow])


@define_op(literals=factor_literals("out_grad"))
def squared_l2_norm_grad(x: Tensor, out_grad: Tensor, **_: Unpack[Placement]) -> Tensor:
    """The gradient of `squared_l2_norm`: `(out_grad * x) * 2`, in x's dtype.

    Args:
        x: float16, bfloat16, float32 or float64.
        out_grad: One element, of any of those dtypes. As in `multiply`, it is not rounded to
            x's dtype first.
    """
    require_dtype("x", x)
    require_dtype("out_grad", out_grad)
    require_one_element("out_grad", out_grad)
    return Spec(x.shape, x.dtype)
