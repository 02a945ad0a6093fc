"""The elementwise ops, one to a row: name, dtypes, reference function, docstring and options.

A row gives the op its schema, its NumPy kernel, its error bound and its samples. `Row` in
`rows.py` explains the options. Integer results wrap round, as they do in PyTorch.
"""

from functools import partial

import numpy as np

from ..dtype_groups import BITWISE_DTYPES, MODEL_DTYPES, NUMBERS
from ..formats import FLOATS, LOGICAL_INPUTS
from . import functions
from .rows import binary, unary

# Arithmetic

add = binary("add", MODEL_DTYPES, np.add, "`x + y`.", factor=True)
subtract = binary("subtract", NUMBERS, np.subtract, "`x - y`.", factor=True)
multiply = binary(
    "multiply",
    MODEL_DTYPES,
    np.multiply,
    "`x * y` in x's dtype. Floats are multiplied in float32, or in float64 if either side is.",
    factor=True,
)
divide = binary("divide", FLOATS, np.divide, "`x / y`.", factor=True)
floor_divide = binary(
    "floor_divide",
    NUMBERS,
    np.floor_divide,
    "`x // y`, rounded down.",
    factor=True,
    divides=True,
    error_16_bit=lambda ulp: 2 * ulp,  # PyTorch rounds each step to 16 bits.
)
fmod = binary("fmod", NUMBERS, np.fmod, "The remainder of `x / y`, with x's sign.", divides=True)
remainder = binary(
    "remainder", NUMBERS, functions.remainder, "`x % y`, with y's sign.", divides=True
)
pow = binary("pow", NUMBERS, functions.power, "`x ** y`.", factor=True, ulps=4)
maximum = binary("maximum", MODEL_DTYPES, np.maximum, "The greater side, or NaN.", ulps=0)
minimum = binary("minimum", MODEL_DTYPES, np.minimum, "The lesser side, or NaN.", ulps=0)
negative = unary("negative", NUMBERS, np.negative, "`-x`.")
abs = unary("abs", NUMBERS, np.abs, "The magnitude of `x`.")
sign = unary("sign", NUMBERS, functions.sign, "-1, 0 or 1. It is 0 for NaN.")
reciprocal = unary("reciprocal", FLOATS, np.reciprocal, "`1 / x`.")

# Rounding

floor = unary("floor", FLOATS, np.floor, "`x` rounded down.")
ceil = unary("ceil", FLOATS, np.ceil, "`x` rounded up.")
trunc = unary("trunc", FLOATS, np.trunc, "`x` rounded towards zero.")
round = unary("round", FLOATS, np.rint, "`x` rounded to nearest, with ties to even.")

# Functions

exp = unary("exp", FLOATS, np.exp, "e to the power `x`.", ulps=3)
expm1 = unary("expm1", FLOATS, np.expm1, "`exp(x) - 1`, accurate near 0.", ulps=6)
log = unary("log", FLOATS, np.log, "The natural logarithm.", ulps=3)
log1p = unary("log1p", FLOATS, np.log1p, "`log(1 + x)`, accurate near 0.", ulps=6)
sqrt = unary("sqrt", FLOATS, np.sqrt, "The square root.", ulps=1)
rsqrt = unary("rsqrt", FLOATS, lambda x: 1 / np.sqrt(x), "`1 / sqrt(x)`.", ulps=3)
sin = unary("sin", FLOATS, np.sin, "The sine of an angle in radians.", ulps=4)
cos = unary("cos", FLOATS, np.cos, "The cosine of an angle in radians.", ulps=4)
atan2 = binary("atan2", FLOATS, np.arctan2, "The angle whose tangent is `x / y`.", ulps=4)
tanh = unary("tanh", FLOATS, np.tanh, "The hyperbolic tangent.", ulps=4)
erf = unary(
    "erf",
    FLOATS,
    functions.erf,
    "The error function.",
    ulps=4,
    error_16_bit=lambda ulp: ulp + 2.0**-20,  # PyTorch's approximation has an absolute error.
)

# Activations

relu = unary("relu", NUMBERS, lambda x: np.maximum(x, 0), "`maximum(x, 0)`.", ulps=0)
sigmoid = unary(
    "sigmoid", FLOATS, lambda x: 1 / (1 + np.exp(-x)), "`1 / (1 + exp(-x))`.", ulps=6, underflow=1
)
silu = unary(
    "silu", FLOATS, lambda x: x / (1 + np.exp(-x)), "`x * sigmoid(x)`.", ulps=6, underflow=256
)

# Comparisons. NaN is unequal to everything, and neither less nor greater.

_comparison = partial(binary, to_bool=True)
equal = _comparison("equal", MODEL_DTYPES, np.equal, "`x == y`.")
not_equal = _comparison("not_equal", MODEL_DTYPES, np.not_equal, "`x != y`.")
less_than = _comparison("less_than", MODEL_DTYPES, np.less, "`x < y`.")
less_equal = _comparison("less_equal", MODEL_DTYPES, np.less_equal, "`x <= y`.")
greater_than = _comparison("greater_than", MODEL_DTYPES, np.greater, "`x > y`.")
greater_equal = _comparison("greater_equal", MODEL_DTYPES, np.greater_equal, "`x >= y`.")
isnan = unary("isnan", FLOATS, np.isnan, "True where `x` is NaN.", to_bool=True)

# Logic

_TRUTH = (
    "\n\nAn element is tested in its own dtype: NaN and subnormals are true, and -0.0 is false."
)
_logical = partial(binary, to_bool=True, truth=True)
logical_and = _logical(
    "logical_and", LOGICAL_INPUTS, np.logical_and, f"True where both sides are non-zero.{_TRUTH}"
)
logical_or = _logical(
    "logical_or", LOGICAL_INPUTS, np.logical_or, f"True where either side is non-zero.{_TRUTH}"
)
logical_xor = _logical(
    "logical_xor", LOGICAL_INPUTS, np.logical_xor, f"True where just one side is non-zero.{_TRUTH}"
)
logical_not = unary(
    "logical_not",
    LOGICAL_INPUTS,
    np.logical_not,
    f"True where `x` is zero.{_TRUTH}",
    to_bool=True,
    truth=True,
)
bitwise_and = binary("bitwise_and", BITWISE_DTYPES, np.bitwise_and, "`x & y`.")
bitwise_or = binary("bitwise_or", BITWISE_DTYPES, np.bitwise_or, "`x | y`.")
bitwise_xor = binary("bitwise_xor", BITWISE_DTYPES, np.bitwise_xor, "`x ^ y`.")
bitwise_not = unary("bitwise_not", BITWISE_DTYPES, np.invert, "`~x`.")
