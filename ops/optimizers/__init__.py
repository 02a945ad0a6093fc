"""The step of an optimizer, for one parameter."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Unpack

import numpy as np

from ...registry import (
    Array,
    Placement,
    Tensor,
    define_op,
    register_decomposition,
    register_error_bound,
)
from ..arguments import (
    as_integer,
    as_real,
    inferred,
    require_dtype,
    require_same_dtype,
    require_shape,
)
from ..elementwise.conversion import in_dtype, widened
from ..elementwise.table import add, divide, multiply, sqrt, subtract
from ..error_bounds import epsilon_of, in_float64, least_normal, with_rounding
from ..formats import FLOAT32, largest


class AdamState(NamedTuple):
    """A parameter, and the running means of its gradient and of the gradient's square."""

    param: Tensor
    moment1: Tensor
    moment2: Tensor


class AdamFactors(NamedTuple):
    """The numbers that one step of AdamW needs."""

    beta1: float
    beta2: float
    epsilon: float
    decay: float
    step_size: float
    correction: float


def adam_factors(
    *,
    step: int,
    learning_rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    weight_decay: float,
) -> AdamFactors:
    """The factors for the attributes of `adamw`."""
    decay, step_size = 1 - learning_rate * weight_decay, learning_rate / (1 - beta1**step)
    return AdamFactors(beta1, beta2, epsilon, decay, step_size, math.sqrt(1 - beta2**step))


@define_op(in_place=("param", "moment1", "moment2"))
def adamw(
    param: Tensor,
    grad: Tensor,
    moment1: Tensor,
    moment2: Tensor,
    *,
    step: int,
    learning_rate: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 1e-2,
    **_: Unpack[Placement],
) -> AdamState:
    """One step of PyTorch's AdamW, which changes `param` and both moments in place.

    The four tensors are floats of one shape and dtype. The moments start as zeros, and `step`
    counts from 1.
    """
    require_dtype("param", param)
    for name, tensor in (("grad", grad), ("moment1", moment1), ("moment2", moment2)):
        require_same_dtype(name, tensor, "param", param)
        require_shape(name, tensor, param.shape, "like param")
    most = largest(FLOAT32)
    return inferred(
        AdamState(param, moment1, moment2),
        step=as_integer("step", step, 1, 2**63 - 1),
        learning_rate=as_real("learning_rate", learning_rate, 0, most),
        beta1=_as_beta("beta1", beta1),
        beta2=_as_beta("beta2", beta2),
        epsilon=as_real("epsilon", epsilon, 0, most),
        weight_decay=as_real("weight_decay", weight_decay, 0, most),
    )


def _as_beta(name: str, value: Any) -> float:
    beta = as_real(name, value, 0, 1)
    if beta == 1:
        raise ValueError(f"{name} must be less than 1")
    return beta


@register_decomposition(adamw)
def _adamw_in_steps(*tensors: Tensor, **attrs: Any) -> AdamState:
    beta1, beta2, epsilon, decay, step_size, correction = adam_factors(**attrs)
    param, grad, moment1, moment2 = map(widened, tensors)
    moment1 = add(multiply(moment1, beta1), multiply(grad, 1 - beta1))
    moment2 = add(multiply(moment2, beta2), multiply(multiply(grad, 1 - beta2), grad))
    divisor = add(divide(sqrt(moment2), correction), epsilon)
    param = subtract(multiply(param, decay), multiply(divide(moment1, divisor), step_size))
    return AdamState(*(in_dtype(each, tensors[0].dtype) for each in (param, moment1, moment2)))


def adamw_formula(
    param: Array, grad: Array, moment1: Array, moment2: Array, **attrs: Any
) -> AdamState:
    """The new values of float64 arrays."""
    beta1, beta2, epsilon, decay, step_size, correction = adam_factors(**attrs)
    moment1 = beta1 * moment1 + (1 - beta1) * grad
    moment2 = beta2 * moment2 + (1 - beta2) * grad * grad
    param = decay * param - step_size * moment1 / (np.sqrt(moment2) / correction + epsilon)
    return AdamState(*map(np.asarray, (param, moment1, moment2)))


@register_error_bound(adamw)
@np.errstate(all="ignore")
def _adamw_error(*tensors: Array, **attrs: Any) -> AdamState:
    dtype, factors = tensors[0].dtype, adam_factors(**attrs)
    param, grad, moment1, _ = wide = in_float64(tensors)
    exact = adamw_formula(*wide, **attrs)
    relative, underflow = 4 * epsilon_of(dtype), least_normal(dtype)
    first = relative * (np.abs(moment1) + np.abs(grad)) + underflow
    divisor = np.sqrt(exact.moment2) / factors.correction + factors.epsilon
    update = factors.step_size * (first + 2 * relative * np.abs(exact.moment1)) / divisor
    errors = (relative * np.abs(param) + update, first, relative * exact.moment2 + underflow)
    return AdamState(*(with_rounding(*pair, dtype) for pair in zip(errors, exact, strict=True)))
