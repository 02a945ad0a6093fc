"""Arithmetic, comparisons, logic and selection, with PyTorch's type promotion."""

from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.schemas import number_as_tensor
from ..memory.dtypes import FLOATS
from .checks import decline_if, require, require_nonzero, require_writable
from .complex_numbers import complex_product
from .operands import (
    HALVES,
    checked_number,
    float_type,
    is_number,
    number_of,
    operand,
    pointwise,
    widened,
    working_type,
)
from .table import lowers


def binary(op: Any, x: Any, y: Any, dtype: torch.dtype | None = None) -> Tensor:
    dtype = dtype or torch.result_type(x, y)
    return pointwise(op, operand(x, dtype), operand(y, dtype))


def _scaling(op: Any, x: Any, y: Any, dtype: torch.dtype) -> Tensor:
    """Multiply or divide. PyTorch doesn't round a second operand of one element to 16 bits."""
    if dtype in HALVES and (is_number(y) or (y.numel() == 1 and y.dtype != dtype)):
        return pointwise(op, operand(x, dtype), operand(y, torch.float32))
    return binary(op, x, y, dtype)


def _add_or_subtract(op: Any, x: Any, y: Any, alpha: Any = 1) -> Tensor:
    dtype = torch.result_type(x, y)
    if alpha == 1:
        return binary(op, x, y, dtype)
    working = working_type(dtype)
    factor = operand(checked_number(alpha, dtype), working)
    scaled = pointwise(ops.multiply, operand(y, dtype).to(working), factor)
    return pointwise(op, operand(x, dtype).to(working), scaled).to(dtype)


lowers("add.Tensor")(partial(_add_or_subtract, ops.add))
lowers("sub.Tensor")(partial(_add_or_subtract, ops.subtract))


@lowers("rsub.Tensor")
def subtract_from(x: Any, y: Any, alpha: Any = 1) -> Tensor:
    return torch.sub(y, x, alpha=alpha)


@lowers("mul.Tensor")
def multiply(x: Any, y: Any) -> Tensor:
    dtype = torch.result_type(x, y)
    return complex_product(x, y, dtype) if dtype.is_complex else _scaling(ops.multiply, x, y, dtype)


@lowers("div.Tensor", "div.Tensor_mode")
def divide(x: Any, y: Any, rounding_mode: str | None = None) -> Tensor:
    dtype = torch.result_type(x, y)
    if rounding_mode is None:
        return _scaling(ops.divide, x, y, float_type(dtype))
    if rounding_mode == "floor":
        return floor_divide(x, y)
    if dtype.is_floating_point:
        return _scaling(ops.divide, x, y, dtype).trunc()
    return floor_divide(x - _dividing(ops.fmod, x, y), y)


@lowers("floor_divide")
def floor_divide(x: Any, y: Any) -> Tensor:
    dtype = torch.result_type(x, y)
    if dtype in HALVES:
        return _scaling(ops.floor_divide, x, y, dtype)
    return _dividing(ops.floor_divide, x, y)


def _dividing(op: Any, x: Any, y: Any) -> Tensor:
    """An op for which integers must not be divided by zero."""
    dtype = torch.result_type(x, y)
    divisor = operand(y, dtype)
    if not dtype.is_floating_point and is_number(y):
        require(number_as_tensor(number_of(y), dtype))
    elif not dtype.is_floating_point:
        require_nonzero(divisor)
    return pointwise(op, operand(x, dtype), divisor)


lowers("fmod.Tensor")(partial(_dividing, ops.fmod))
lowers("remainder.Tensor", "remainder.Scalar_Tensor")(partial(_dividing, ops.remainder))


@lowers("pow.Tensor_Tensor", "pow.Scalar")
def power(x: Any, y: Tensor) -> Tensor:
    return binary(ops.pow, x, y)


@lowers("pow.Tensor_Scalar")
def power_of_number(x: Tensor, exponent: Any) -> Tensor:
    """PyTorch computes the common powers in other ways, which differ in their special values."""
    dtype = torch.result_type(x, exponent)
    decline_if(dtype == torch.bool, "bool")
    base = operand(x, dtype)
    if exponent == 2:
        return base * base
    if dtype in FLOATS and dtype != torch.float16 and exponent in _POWERS:
        return _POWERS[exponent](base)
    return pointwise(ops.pow, base, operand(checked_number(exponent, dtype), dtype))


_POWERS = {
    0.5: torch.sqrt,
    -0.5: torch.rsqrt,
    -1: torch.reciprocal,
    3: lambda x: x * x * x,
    -2: lambda x: (x * x).reciprocal(),
}

lowers("maximum", "clamp_min.Tensor")(partial(binary, ops.maximum))
lowers("minimum", "clamp_max.Tensor")(partial(binary, ops.minimum))
for _name, _op in {
    "eq": ops.equal,
    "ne": ops.not_equal,
    "lt": ops.less_than,
    "le": ops.less_equal,
    "gt": ops.greater_than,
    "ge": ops.greater_equal,
}.items():
    lowers(f"{_name}.Tensor", f"{_name}.Scalar")(partial(binary, _op))
for _name in ("and", "or", "xor"):
    lowers(f"bitwise_{_name}.Tensor")(partial(binary, getattr(ops, f"bitwise_{_name}")))
lowers("logical_and")(partial(binary, ops.logical_and, dtype=torch.bool))
lowers("logical_or")(partial(binary, ops.logical_or, dtype=torch.bool))
lowers("logical_xor")(partial(binary, ops.not_equal, dtype=torch.bool))


@lowers("logical_not")
def logical_not(x: Tensor) -> Tensor:
    return pointwise(ops.logical_not, operand(x, torch.bool))


@lowers("clamp", "clamp.Tensor")
def clamp(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    bounds = [(op, y) for op, y in ((ops.maximum, low), (ops.minimum, high)) if y is not None]
    dtype = reduce(torch.promote_types, [torch.result_type(x, y) for _, y in bounds])
    require(dtype != torch.bool)
    for op, bound in bounds:
        x = binary(
            op, x, bound if isinstance(bound, Tensor) else checked_number(bound, dtype), dtype
        )
    return x


lowers("clamp_min")(clamp)
lowers("clamp_max")(lambda x, high: clamp(x, None, high))


@lowers("addcmul")
def add_product(x: Tensor, a: Tensor, b: Tensor, value: Any = 1) -> Tensor:
    return _add_combined(ops.multiply, x, a, b, value)


@lowers("addcdiv")
def add_quotient(x: Tensor, a: Tensor, b: Tensor, value: Any = 1) -> Tensor:
    return _add_combined(ops.divide, x, a, b, value)


def _add_combined(op: Any, x: Tensor, a: Tensor, b: Tensor, value: Any) -> Tensor:
    """`x + op(value * a, b)`, in the order that PyTorch's kernel takes."""
    decline_if(not x.dtype == a.dtype == b.dtype != torch.bool, "these dtypes")
    working = working_type(x.dtype)
    scaled = a if value == 1 else binary(ops.multiply, a, checked_number(value, working), working)
    return binary(ops.add, x, binary(op, scaled, b, working), working).to(x.dtype)


@lowers("lerp.Scalar")
def interpolate(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    require(start.dtype in FLOATS)
    a, b = widened(start), widened(end)
    return (a + (b - a) * weight if abs(weight) < 0.5 else b - (b - a) * (1 - weight)).to(end.dtype)


@lowers("where.self")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    require(condition.dtype == torch.bool)
    dtype = torch.result_type(x, y)
    return pointwise(
        ops.where, operand(condition, torch.bool), operand(x, dtype), operand(y, dtype)
    )


@lowers("masked_fill.Scalar", "masked_fill.Tensor")
def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return _filled(x, mask, value).contiguous()


@lowers("masked_fill_.Scalar", "masked_fill_.Tensor")
def masked_fill_in_place(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    require_writable(x, [mask])
    return x.copy_(_filled(x, mask.expand(x.shape) if mask.dim() > x.dim() else mask, value))


def _filled(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    require(not isinstance(value, Tensor) or not value.dim())
    filler = checked_number(number_of(value), x.dtype) if is_number(value) else value
    return where(mask, operand(filler, x.dtype), x)
