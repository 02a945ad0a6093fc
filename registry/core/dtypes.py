"""One canonical `np.dtype` for each way of spelling a dtype."""

from functools import lru_cache
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of the narrow types)
import numpy as np

from .errors import nearest

DType = np.dtype[Any]

# These formats of one byte are unknown to NumPy and ml_dtypes, so each is a record. NumPy converts
# a record of one field as if it were that field, which would take codes for numbers. The second,
# empty field makes it refuse.
OPAQUE_DTYPES: dict[str, DType] = {
    name: np.dtype([(name, "u1"), ("opaque", "u1", (0,))]) for name in ("hifloat8", "float4_e1m2")
}
hifloat8, float4_e1m2 = OPAQUE_DTYPES.values()
_OPAQUE_NAMES = {dtype: name for name, dtype in OPAQUE_DTYPES.items()}


def as_dtype(value: Any) -> DType:
    """The native-order dtype for a name, a NumPy or ml_dtypes type, or a dtype."""
    # NumPy reads None as float64, and a number as the dtype of that number.
    if not isinstance(value, (np.dtype, str, type)):
        raise TypeError(f"{value!r} is not a dtype")
    return _canonical(value)


# Every Spec asks for this, so the answers are kept.
@lru_cache(maxsize=1024, typed=True)
def _canonical(value: Any) -> DType:
    if isinstance(value, str) and value in OPAQUE_DTYPES:
        return OPAQUE_DTYPES[value]
    try:
        dtype: DType = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        hint = nearest(str(value), [*np.sctypeDict, *OPAQUE_DTYPES])
        raise TypeError(f"{value!r} is not a dtype.{hint}") from None
    # NumPy reads "float32,float16" as a record of two fields.
    if not holds_numbers(dtype) or (isinstance(value, str) and dtype.kind == "V" and "," in value):
        raise TypeError(f"{value!r} is not a dtype of numbers")
    if dtype.names is not None:
        return OPAQUE_DTYPES[_OPAQUE_NAMES[dtype]] if dtype in _OPAQUE_NAMES else dtype
    return dtype if dtype.isnative else np.dtype(dtype.type)


def holds_numbers(dtype: DType) -> bool:
    """False for objects, text and times. ml_dtypes' types have no kind to tell them by."""
    return dtype.kind not in "OSUTMm" and not dtype.hasobject


@lru_cache(maxsize=1024, typed=True)
def dtype_name(dtype: DType) -> str:
    """The name that `as_dtype` reads back."""
    return _OPAQUE_NAMES.get(dtype) or dtype.name
