"""Functions of one tensor, activations and dropout."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opyard import ops

from .checks import decline_if, require, require_floats
from .elementwise import binary
from .operands import checked_number, float_type, operand, pointwise, widened, working_type
from .table import lowers


def _keeping_dtype(op: Any, x: Tensor) -> Tensor:
    return pointwise(op, operand(x, x.dtype))


def _to_float(op: Any, x: Tensor) -> Tensor:
    return pointwise(op, operand(x, float_type(x.dtype)))


def _rounding(op: Any, x: Tensor) -> Tensor:
    require(x.dtype != torch.bool)
    return _keeping_dtype(op, x) if x.dtype == float_type(x.dtype) else x


for _name in ["abs", "bitwise_not", "relu", "sign", "silu"]:
    lowers(_name)(partial(_keeping_dtype, getattr(ops, _name)))
for _name in [
    "cos",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "reciprocal",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
]:
    lowers(_name)(partial(_to_float, getattr(ops, _name)))
for _name in ["ceil", "floor", "round", "trunc"]:
    lowers(_name)(partial(_rounding, getattr(ops, _name)))
lowers("neg")(partial(_keeping_dtype, ops.negative))
lowers("sgn")(partial(_keeping_dtype, ops.sign))


@lowers("isnan")
def isnan(x: Tensor) -> Tensor:
    return _keeping_dtype(ops.isnan, x) if x.is_floating_point() else x != x


@lowers("atan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    return binary(ops.atan2, y, x, float_type(torch.result_type(y, x)))


@lowers("gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"))
    return pointwise(ops.gelu, x, approximate=approximate == "tanh")


def _logarithm(base: float, x: Tensor) -> Tensor:
    """Exact at the powers of the base, where it is often rounded up or down next."""
    estimate = x.log() / math.log(base)
    nearest = estimate.round()
    return torch.where(torch.pow(base, nearest) == x, nearest, estimate)


def _sinh(x: Tensor) -> Tensor:
    """As `2 * sinh(x / 2) * cosh(x / 2)`, which overflows no sooner than the result."""
    half = (x.abs() / 2).expm1()
    return x.sign() * half * (0.5 + 0.5 / (half + 1)) * (half + 1 + 1 / (half + 1))


def _cosh(x: Tensor) -> Tensor:
    root = (x.abs() / 2).exp()
    return root * 0.5 * root + 0.5 / root / root


def _cosine_of_arcsine(x: Tensor) -> Tensor:
    return ((1 - x) * (1 + x)).sqrt()


def _formula(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    dtype = float_type(x.dtype)
    return function(operand(x, dtype).to(working_type(dtype))).to(dtype)


_FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
    "acos": lambda x: torch.atan2(_cosine_of_arcsine(x), x),
    "asin": lambda x: torch.atan2(x, _cosine_of_arcsine(x)),
    "atan": lambda x: binary(ops.atan2, x, 1),
    "atanh": lambda x: (x.log1p() - (-x).log1p()) / 2,
    "cosh": _cosh,
    "exp2": lambda x: torch.pow(2, x),
    "log10": partial(_logarithm, 10),
    "log2": partial(_logarithm, 2),
    "sinh": _sinh,
    "tan": lambda x: x.sin() / x.cos(),
}
for _name, _function in _FORMULAS.items():
    lowers(_name)(partial(_formula, _function))


@lowers("native_dropout")
def dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """With the mask that the CPU's `dropout` would draw."""
    require_floats(x)
    decline_if(train is False or not 0 < p < 1, "a call that drops all or nothing")
    keep = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return x * (keep.to(x.dtype) / (1 - p)), keep


def _ignoring_nan(op: Any, x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x != x, y, torch.where(y != y, x, binary(op, x, y)))


lowers("fmax")(partial(_ignoring_nan, ops.maximum))
lowers("fmin")(partial(_ignoring_nan, ops.minimum))


@lowers("threshold")
def threshold(x: Tensor, limit: Any, value: Any) -> Tensor:
    decline_if(not x.is_floating_point(), "integers")
    return torch.where(widened(x) <= limit, operand(checked_number(value, x.dtype), x.dtype), x)


@lowers("hardtanh")
def hardtanh(x: Tensor, low: Any = -1, high: Any = 1) -> Tensor:
    decline_if(not x.is_floating_point(), "integers")
    return x.clamp(low, high)
