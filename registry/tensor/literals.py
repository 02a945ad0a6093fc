"""Python numbers and lists as tensors."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from ..core.dtypes import DType, dtype_name, holds_numbers
from ..core.errors import HostAccessError
from ..core.spec import Array
from .interop import with_host_arrays

SEQUENCES = (list, tuple, range)
PYTHON_LITERALS = (bool, int, float, complex, *SEQUENCES)
# Up to here, a Python loop checks a list sooner than NumPy does.
_FEW = 16


def natural_array(value: Any, name: str) -> Array:
    """A number or a list as an array of the dtype that NumPy gives it."""
    value = with_host_arrays(value, name)
    try:
        array = np.array(value)
    except HostAccessError:
        raise
    except ValueError:
        raise ValueError(f"{name} is a ragged list") from None
    if not holds_numbers(array.dtype):
        raise TypeError(f"{name} must hold numbers that fit in 64 bits")
    return array


def literal_array(value: Any, name: str, dtype: DType | None) -> Array:
    """A number or a list as an array: of `dtype`, else of what NumPy makes of it."""
    natural = natural_array(value, name)
    if dtype is None or dtype == natural.dtype:
        return natural
    if natural.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"{name} must be real")
    with np.errstate(all="ignore"):
        converted = natural.astype(dtype)
        changed = converted != natural if _is_integer(dtype) else _overflowed(natural, dtype)
    if changed.any():
        raise ValueError(f"{name} holds {natural[changed].flat[0]}, not a {dtype_name(dtype)}")
    return converted


def literal_converter(name: str, dtype: DType) -> Callable[[Any], Array]:
    """`literal_array` for one argument of a plan. It is quick if the values plainly fit the dtype.

    Those are floats within the dtype's range, and integers that the dtype holds exactly.
    """
    kinds, low, high = _plain_range(dtype)

    last: tuple[Any, Any] = None, None

    def convert(value: Any) -> Any:
        nonlocal last
        number, array = last
        if value is number:
            return array
        if type(value) is np.ndarray:
            numbers: list[Any] = value.ravel().tolist() if value.size <= _FEW else [None]
        else:
            numbers = [value]
        for each in numbers:
            if type(each) not in kinds or not low <= each <= high:
                array = literal_array(value, name, dtype)
                break
        else:
            array = np.array(value, dtype)
        if type(value) is not np.ndarray:
            # A program mostly passes the same number again, and no kernel can change this copy.
            array.setflags(write=False)
            last = value, array
        return array

    return convert


def _plain_range(dtype: DType) -> tuple[tuple[type, ...], float, float]:
    if dtype.kind == "f" and dtype.itemsize >= 4:
        return (int, float), -(2**53), 2**53
    if _is_integer(dtype):
        return (int,), _integer_limits(dtype).min, _integer_limits(dtype).max
    if dtype.kind == "b":
        return (bool,), False, True
    return (), math.nan, math.nan


_integer_limits = cache(ml_dtypes.iinfo)


@cache
def _is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


def _overflowed(values: Array, dtype: DType) -> Any:
    if dtype.kind == "b":
        return np.False_
    # The largest value, as it is printed, lies a little above itself and rounds back down.
    limits = ml_dtypes.finfo(dtype)
    largest = float(limits.max) * (1 + float(limits.eps) / 4)
    return np.isfinite(values) & (np.abs(values) > np.float64(largest))
