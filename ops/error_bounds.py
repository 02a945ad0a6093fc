"""The parts from which the error bounds of the model ops are made. All work in float64."""

from typing import Any

import numpy as np

from ..registry import Array, DType
from .formats import FLOAT_FORMATS, working_dtype


@np.errstate(all="ignore")
def as_float64(x: Array) -> Array:
    """The values of `x` in float64. Widening a signalling NaN would otherwise warn."""
    return x.astype(np.float64, copy=False)


def epsilon_of(dtype: DType) -> float:
    """The gap above 1 in the dtype that arithmetic on `dtype` is done in."""
    return 2.0 ** -FLOAT_FORMATS[working_dtype(dtype)].mantissa_bits


def least_normal(dtype: DType) -> float:
    """The least normal number of the dtype that arithmetic on `dtype` is done in."""
    return 2.0 ** (1 - FLOAT_FORMATS[working_dtype(dtype)].bias)


def ulp(values: Any, dtype: DType) -> Array:
    """The gap between neighbouring numbers of `dtype` at each of these values."""
    format_ = FLOAT_FORMATS[dtype]
    _, exponents = np.frexp(np.maximum(np.abs(values), format_.smallest))
    gaps = np.ldexp(1.0, exponents - 1 - format_.mantissa_bits)
    return np.asarray(np.maximum(gaps, format_.smallest))


def with_rounding(error: Any, exact: Any, dtype: DType) -> Array:
    """An error made in float32 or float64, plus one ULP for rounding the result to `dtype`."""
    return np.asarray(error + ulp(np.abs(exact) + error, dtype))


def dot_error(magnitudes: Any, terms: int, dtype: DType) -> Array:
    """The error of a sum of `terms` products whose magnitudes add up to `magnitudes`.

    It allows for any order of adding, and for products that are flushed to zero.
    """
    relative = 4 * np.sqrt(terms) * epsilon_of(dtype)
    return np.asarray(relative * magnitudes + terms * least_normal(dtype))
