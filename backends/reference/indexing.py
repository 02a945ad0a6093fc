"""Reading and writing by index."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...ops.dtype_groups import ALL_DTYPES, INDEX_DTYPES, INT64
from ...ops.error_bounds import as_float64
from ...ops.formats import FLOATS
from ...ops.indexing import flat_places
from ...registry import Array
from .conversion import encode
from .declaration import kernel


@kernel(ops.gather, ALL_DTYPES)
def gather(x: Array, index: Array, *, axis: int, out: Array) -> None:
    # Unlike `take`, indexing does not copy the whole of an x that is not contiguous.
    key: Any = (*[slice(None)] * axis, index, ...)
    out[...] = x[key]


@kernel(ops.take_along_axis, ALL_DTYPES)
def take_along_axis(x: Array, index: Array, *, axis: int) -> Array:
    return np.take_along_axis(x, index, axis)


def _update(x: Array, places: Array, values: Array, reduce: str) -> None:
    """Change a contiguous `x` at these flat places. A sum of floats is rounded once."""
    flat, values = x.reshape(-1), np.ascontiguousarray(values).reshape(-1)
    if reduce == "assign":
        flat[places] = values
    elif x.dtype in FLOATS:
        touched, which = np.unique(places, return_inverse=True)
        totals = as_float64(flat[touched])
        np.add.at(totals, which, as_float64(values))
        flat[touched] = encode(totals, x.dtype)
    else:
        np.add.at(flat, places, values)


@kernel(ops.scatter, ALL_DTYPES)
def scatter(x: Array, index: Array, values: Array, *, axis: int, reduce: str) -> None:
    _update(x, flat_places(x.shape, index, axis, aligned=False), values, reduce)


@kernel(ops.put_along_axis, ALL_DTYPES)
def put_along_axis(x: Array, index: Array, values: Array, *, axis: int, reduce: str) -> None:
    _update(x, flat_places(x.shape, index, axis, aligned=True), values, reduce)


@kernel(ops.wrap_index, INDEX_DTYPES)
def wrap_index(index: Array, *, size: int) -> Array:
    wide = index.astype(INT64)
    return np.where(wide < 0, wide + size, wide)
