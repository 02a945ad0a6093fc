"""Activation functions."""

import math

from ..codegen.values import F32, F64, Value, constant, minimum, where
from .exponential import exp_of_nonpositive
from .library import by_lane
from .polynomials import multiply_add, polynomial

# log(erfc(t / sqrt(2))) / t, for t from 0 to 6. Beyond that it only has to keep falling.
_NORMAL_TAIL = (
    -0.7978868,
    -0.3182813,
    -0.03645514,
    0.005012936,
    -0.00019806158,
    -8.130987e-05,
    1.6342048e-05,
    -9.908514e-07,
)
_TAIL_VANISHES = 15.0
_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715


def sigmoid(x: Value) -> Value:
    small = exp_of_nonpositive(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


def silu(x: Value) -> Value:
    return x * sigmoid(x)


def gelu(x: Value) -> Value:
    """x times the probability that a standard normal variable lies below x."""
    if x.kind == F64:
        return x * (0.5 * by_lane("erfc", x * -math.sqrt(0.5)))
    size = minimum(constant(_TAIL_VANISHES, F32), abs(x))
    tail = exp_of_nonpositive(multiply_add(size, polynomial(size, _NORMAL_TAIL), -math.log(2)))
    return x * where(x < 0, tail, 1 - tail)


def gelu_by_tanh(x: Value) -> Value:
    """The usual approximation of `gelu`, where `(1 + tanh(u)) / 2` is written as `sigmoid(2u)`."""
    return x * sigmoid(x * polynomial(x * x, (_GELU_SLOPE, _GELU_SLOPE * _GELU_CUBIC)))
