"""The inexact ops of a model's layers: each one's float64 formula, rounded once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import ops
from ...ops.dtype_groups import MODEL_DTYPES, NUMBERS
from ...ops.error_bounds import FORMULAS, in_float64
from ...ops.formats import FLOATS
from ...ops.optimizers import adamw_formula
from ...registry import Array
from .conversion import encode
from .declaration import kernel


def _kernel_of(formula: Callable[..., Array]) -> Callable[..., Array]:
    def rounded(*tensors: Any, **attrs: Any) -> Array:
        result, dtype = formula(*in_float64(tensors), **attrs), tensors[0].dtype
        return encode(result, dtype) if dtype in FLOATS else result

    return rounded


_WITH_INTEGERS: dict[Any, Any] = {ops.matmul: NUMBERS, ops.cumsum: MODEL_DTYPES}
for _op, _formula in FORMULAS.items():
    kernel(_op, _WITH_INTEGERS.get(_op, FLOATS))(_kernel_of(_formula))


@kernel(ops.adamw, FLOATS)
def adamw(param: Array, grad: Array, moment1: Array, moment2: Array, **attrs: Any) -> None:
    results = adamw_formula(*in_float64([param, grad, moment1, moment2]), **attrs)
    for target, result in zip((param, moment1, moment2), results, strict=True):
        target[...] = encode(result, target.dtype)
