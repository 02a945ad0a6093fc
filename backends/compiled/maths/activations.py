"""Activation functions."""

import math

from ..codegen.values import F64, Value, where
from .exponential import exp_of_nonpositive, quick_exp2
from .library import by_lane
from .polynomials import polynomial

# log2(erfc(t / sqrt(2))) / t, for t from 0 to 6. It keeps the tail tiny until that vanishes.
_NORMAL_TAIL = (-1.151122, -0.45903835, -0.053042788, 0.007847959, -0.0007043529, 2.686642e-05)
_TAIL_VANISHES = 13.0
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
    size = abs(x)
    tail = where(size < _TAIL_VANISHES, quick_exp2(polynomial(size, (-1, *_NORMAL_TAIL))), 0)
    return x * where(x < 0, tail, 1 - tail)


def gelu_by_tanh(x: Value) -> Value:
    """The usual approximation of `gelu`, where `(1 + tanh(u)) / 2` is written as `sigmoid(2u)`."""
    return x * sigmoid(x * polynomial(x * x, (_GELU_SLOPE, _GELU_SLOPE * _GELU_CUBIC)))
