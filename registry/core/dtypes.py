"""One canonical `np.dtype` for each way of spelling a dtype."""

from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of the narrow types)
import numpy as np

from .errors import nearest

DType = np.dtype[Any]

# NumPy converts a record of one field as if it were that field, which would take codes for
# numbers. The second, empty field makes it refuse.
hifloat8: DType = np.dtype([("hifloat8", "u1"), ("opaque", "u1", (0,))])


def as_dtype(value: Any) -> DType:
    """The native-order dtype for a name, a NumPy or ml_dtypes type, or a dtype."""
    # Every Spec asks, and nearly always with a dtype that is canonical already.
    if isinstance(value, np.dtype) and value.isbuiltin and value.isnative and holds_numbers(value):
        return value
    if isinstance(value, str) and value == "hifloat8":
        return hifloat8
    # NumPy reads None as float64, and a number as the dtype of that number.
    if not isinstance(value, str | type | np.dtype):
        raise TypeError(f"{value!r} is not a dtype")
    try:
        dtype = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        hint = nearest(str(value), [*np.sctypeDict, "hifloat8"])
        raise TypeError(f"{value!r} is not a dtype.{hint}") from None
    # NumPy reads "float32,float16" as a record of two fields.
    if not holds_numbers(dtype) or (isinstance(value, str) and dtype.kind == "V" and "," in value):
        raise TypeError(f"{value!r} is not a dtype of numbers")
    if dtype.names is not None:
        return hifloat8 if dtype == hifloat8 else dtype
    return dtype if dtype.isnative else np.dtype(dtype.type)


def holds_numbers(dtype: DType) -> bool:
    """False for objects, text and times. ml_dtypes' types have no kind to tell them by."""
    return dtype.kind not in "OSUTMm"


def dtype_name(dtype: DType) -> str:
    """The name that `as_dtype` reads back."""
    return "hifloat8" if dtype == hifloat8 else dtype.name
