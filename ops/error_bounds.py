"""The parts from which the error bounds of the model ops are made. All work in float64."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..registry import Array, DType, register_error_bound, register_summation
from .formats import BFLOAT16, FLOAT_FORMATS, FLOATS, working_dtype

# For each op that `register_formula` was given, its formula.
FORMULAS: dict[Callable[..., Any], Callable[..., Array]] = {}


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


def dot_error(magnitudes: Any, terms: Any, dtype: DType) -> Array:
    """The error of a sum of `terms` products whose magnitudes add up to `magnitudes`.

    It allows for any order of adding, and for products that are flushed to zero.
    """
    relative = 4 * np.sqrt(terms) * epsilon_of(dtype)
    return np.asarray(relative * magnitudes + terms * least_normal(dtype))


def product_error(
    formula: Callable[..., Array],
    tensors: Iterable[Array | None],
    terms: int,
    dtype: DType,
    parts: int = 0,
) -> Array:
    """The `dot_error` of a formula that adds up products of its tensors' elements."""
    sizes = [None if x is None else np.abs(x) for x in tensors]
    magnitudes = formula(*sizes)
    error = dot_error(magnitudes, terms, dtype)
    if parts:
        error = np.asarray(error + np.sqrt(parts) * ulp(magnitudes, dtype))
    # The instructions that multiply bfloat16 read a subnormal number as zero.
    least = least_normal(dtype)
    if dtype != BFLOAT16 or not any(x is not None and x[x < least].any() for x in sizes):
        return error
    flushed = [None if x is None else np.where(x < least, 0, x) for x in sizes]
    return np.asarray(error + (magnitudes - formula(*flushed)))


def in_float64(tensors: Iterable[Array | None]) -> list[Any]:
    """The tensors with every float among them widened. The others stay as they are."""
    return [x if x is None or x.dtype not in FLOATS else as_float64(x) for x in tensors]


def register_formula(
    op: Callable[..., Any], formula: Callable[..., Array], error: Callable[..., Any]
) -> None:
    """Declare the float64 formula of an op whose one result has its first tensor's dtype.

    The NumPy kernel rounds the formula's result once. `error` gives what a kernel may lose before
    that rounding. It takes the dtype, the formula's result, and then what the formula takes.
    """

    @np.errstate(all="ignore")
    def bound(*tensors: Any, **attrs: Any) -> Array | None:
        dtype, wide = tensors[0].dtype, in_float64(tensors)
        if dtype not in FLOATS:
            return None
        exact = formula(*wide, **attrs)
        return with_rounding(error(dtype, exact, *wide, **attrs), exact, dtype)

    FORMULAS[op] = formula
    register_error_bound(op)(bound)


def register_sum_of_products(
    op: Callable[..., Any],
    formula: Callable[..., Array],
    terms: Callable[..., int],
    parts: Callable[..., int] | None = None,
) -> None:
    """`register_formula` for an op that adds up products. `terms` counts them for one element.

    `parts` counts the partial sums that a kernel may round to a 16-bit dtype before it adds them.
    Both functions take what the formula takes.
    """

    def error(dtype: DType, exact: Array, *tensors: Array | None, **attrs: Any) -> Array:
        count = parts(*tensors, **attrs) if parts and dtype.itemsize == 2 else 0
        return product_error(
            partial(formula, **attrs), tensors, terms(*tensors, **attrs), dtype, count
        )

    def summation(*tensors: Any, **attrs: Any) -> tuple[int, Array]:
        sizes = [None if x is None else np.abs(x) for x in in_float64(tensors)]
        return terms(*tensors, **attrs), formula(*sizes, **attrs)

    register_formula(op, formula, error)
    register_summation(op)(summation)
