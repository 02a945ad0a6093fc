"""Ops that take no tensor. Their result lies on the call's device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from ...registry import DType, Placement, Spec, Tensor, define_op, register_error_bound
from ..arguments import as_dtype_among, as_integer, as_integers, as_number, inferred, is_integer
from ..dtype_groups import MODEL_DTYPES, NUMBERS
from ..error_bounds import ulp
from ..formats import BOOL, FLOATS, INTEGER_FORMATS, largest


def _as_element(name: str, value: Any, dtype: DType) -> float:
    """A number that is within a dtype's range: a float for a float dtype, else an int or bool."""
    number: float
    if is_integer(value) or isinstance(value, bool | np.bool_):
        number = int(value)
    else:
        number = float(value) if isinstance(value, float | np.floating) else as_number(name, value)
    if dtype == BOOL:
        return bool(number)
    if dtype in FLOATS:
        if largest(dtype) < abs(number) < math.inf:
            raise ValueError(f"{name} is {value}, which is too large for {dtype.name}")
        return float(number)
    _, least, most = INTEGER_FORMATS[dtype]
    if not least <= number <= most or number != int(number):
        raise ValueError(f"{name} is {value}, which {dtype.name} cannot hold")
    return int(number)


@define_op
def full(
    *, shape: Sequence[int], value: float, dtype: Any = "float32", **_: Unpack[Placement]
) -> Tensor:
    """A tensor whose every element is `value`. Kernels get the value as the dtype holds it."""
    shape, dtype = as_integers("shape", shape, 0), as_dtype_among("dtype", dtype, MODEL_DTYPES)
    value = _as_element("value", value, dtype)
    if dtype in FLOATS and dtype.itemsize < 8:
        value = float(np.float32(value).astype(dtype))
    return inferred(Spec(shape, dtype), shape=shape, value=value, dtype=dtype)


@define_op
def arange(
    *, count: int, start: float = 0, step: float = 1, dtype: Any = "int64", **_: Unpack[Placement]
) -> Tensor:
    """`count` numbers, of which number `i` is `start + i * step`. The dtype must hold them all."""
    count, dtype = as_integer("count", count, 0), as_dtype_among("dtype", dtype, NUMBERS)
    if dtype in FLOATS:
        start, step = as_number("start", start), as_number("step", step)
        if not math.isfinite(start + step):
            raise ValueError(f"start and step must be finite, not {start} and {step}")
    else:
        start, step = as_integer("start", start), as_integer("step", step, -(2**63), 2**63 - 1)
    _as_element("start", start, dtype)
    _as_element("the last number", start + max(count - 1, 0) * step, dtype)
    return inferred(Spec((count,), dtype), count=count, start=start, step=step, dtype=dtype)


@register_error_bound(arange)
def _arange_error(*, count: int, start: float, step: float, dtype: DType) -> Any:
    if dtype not in FLOATS:
        return None
    return 2 * (ulp(start, dtype) + ulp(np.arange(count) * step, dtype))
