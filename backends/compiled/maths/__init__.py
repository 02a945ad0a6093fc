"""Elementary functions on vectors of float32 or float64.

Each is accurate to a few units in the last place over its whole range, with or without fused
multiply-adds, and a lane's result never depends on the other lanes. The float32 polynomials are
minimax fits on the intervals that their comments give.
"""

from .activations import gelu, gelu_by_tanh, sigmoid, silu
from .division import floor_divide, fmod, remainder
from .error_function import erf
from .exponential import exp, exp_of_nonpositive, expm1, tanh
from .library import by_lane
from .logarithm import log, log1p, power
from .polynomials import multiply_add
from .trigonometry import cos, sin

__all__ = [
    "by_lane",
    "cos",
    "erf",
    "exp",
    "exp_of_nonpositive",
    "expm1",
    "floor_divide",
    "fmod",
    "gelu",
    "gelu_by_tanh",
    "log",
    "log1p",
    "multiply_add",
    "power",
    "remainder",
    "sigmoid",
    "silu",
    "sin",
    "tanh",
]
