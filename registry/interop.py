"""Host arrays from other libraries."""

from typing import Any

import numpy as np

from .dtypes import as_dtype
from .spec import Array


def as_host_array(value: Any, name: str) -> Array:
    """A plain ndarray in native byte order, sharing the value's memory where it can."""
    # Asking np.ma would import it for everyone.
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; use .filled()")
    array = np.asarray(value)
    if array.dtype.kind in "OSUMm":
        raise TypeError(f"{name} must be an array of numbers, not {type(value).__name__}")
    if array.dtype.isnative:
        return array
    return array.byteswap().view(as_dtype(array.dtype))
