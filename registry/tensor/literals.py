"""Python numbers and lists as tensors."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from ..core.dtypes import DType, dtype_name, holds_numbers
from ..core.errors import HostAccessError
from ..core.spec import Array

PYTHON_LITERALS = (bool, int, float, complex, list, tuple, range)


def literal_array(value: Any, name: str, dtype: DType | None) -> Array:
    """A number or a list as an array: of `dtype`, else of what NumPy makes of it."""
    try:
        natural = np.array(value)
    except HostAccessError:
        raise
    except ValueError:
        raise ValueError(f"{name} is a ragged list") from None
    if not holds_numbers(natural.dtype):
        raise TypeError(f"{name} must hold numbers that fit in 64 bits")
    if dtype is None or dtype == natural.dtype:
        return natural
    if natural.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"{name} must be real")
    with np.errstate(all="ignore"):
        converted = natural.astype(dtype)
        changed = converted != natural if _is_integer(dtype) else _overflowed(natural, dtype)
    if np.any(changed):
        raise ValueError(f"{name} holds {natural[changed].flat[0]}, not a {dtype_name(dtype)}")
    return converted


def scalar_converter(kind: type, name: str, dtype: DType) -> Callable[[Any], Array]:
    """`literal_array` for numbers of one type, quick for those that plainly fit the dtype."""
    if issubclass(kind, np.generic):
        return np.asarray
    low: float = 0
    high: float = 0
    if dtype.kind == "f" and dtype.itemsize >= 4:
        high = float(np.finfo(dtype).max) if kind is float else 2**53
        low = -high
    elif _is_integer(dtype) and kind is int:
        low, high = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max

    def convert(value: Any) -> Array:
        return np.array(value, dtype) if low <= value <= high else literal_array(value, name, dtype)

    return convert


def _is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


def _overflowed(values: Array, dtype: DType) -> Any:
    if dtype.kind == "b":
        return False
    # The largest value, as it is printed, lies a little above itself and rounds back down.
    limits = ml_dtypes.finfo(dtype)
    largest = float(limits.max) * (1 + float(limits.eps) / 4)
    return np.isfinite(values) & (np.abs(values) > np.float64(largest))
