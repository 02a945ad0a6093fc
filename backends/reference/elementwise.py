"""The rows of the elementwise table, `cast` and `where`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ... import ops
from ...ops.dtype_groups import CAST_INPUTS, CAST_WHOLES, INT32, INT64, MODEL_DTYPES, UINT64
from ...ops.elementwise import ROWS, Row
from ...ops.formats import BOOL, FLOAT64, FLOAT_FORMATS, FLOATS, working_dtype
from ...registry import Array, DType
from .conversion import decode, encode
from .declaration import kernel
from .pieces import map_pieces


def _truth(x: Array) -> Array:
    # One-byte formats are decoded first: float8_e8m0fnu has no zero to be compared with.
    return np.not_equal(decode(x) if x.itemsize == 1 else x, 0)


def _compute(row: Row, *pieces: Array) -> Array:
    dtype = pieces[0].dtype
    if row.truth:
        return np.asarray(row.function(*map(_truth, pieces)))
    if dtype not in FLOATS:
        return np.asarray(row.function(*pieces))
    working = FLOAT64 if row.ulps else working_dtype(*(piece.dtype for piece in pieces))
    result = np.asarray(row.function(*(decode(piece, working) for piece in pieces)))
    return result if row.to_bool else encode(result, dtype)


def _kernel_of(row: Row) -> Callable[..., Array]:
    def elementwise(*tensors: Array) -> Array:
        dtype = BOOL if row.to_bool else tensors[0].dtype
        return map_pieces(partial(_compute, row), dtype, *tensors)

    return elementwise


for _row in ROWS.values():
    kernel(getattr(ops, _row.name), _row.dtypes)(_kernel_of(_row))


def _truncate(values: Array, dtype: DType) -> Array:
    """Floats as integers. What doesn't fit gives what x86 gives, on every machine."""
    carrier = INT64 if dtype == INT64 or dtype.kind == "u" else INT32
    least = np.iinfo(carrier).min
    whole = np.trunc(values)
    if dtype == UINT64:
        whole = np.where((whole >= 2.0**63) & (whole < 2.0**64), whole - 2.0**64, whole)
    fits = (whole >= float(least)) & (whole < -float(least))
    return np.where(fits, whole, float(least)).astype(carrier).astype(dtype)


@kernel(ops.cast, CAST_INPUTS)
def cast(x: Array, *, dtype: DType, saturate: bool, round_mode: str) -> Array:
    from_float = x.dtype in FLOAT_FORMATS
    working = working_dtype(x.dtype if from_float else dtype)

    def convert(piece: Array) -> Array:
        if dtype == BOOL:
            return _truth(piece)
        if dtype not in CAST_WHOLES:
            return encode(decode(piece, working), dtype, round_mode, saturate=saturate)
        return _truncate(decode(piece, working), dtype) if from_float else piece.astype(dtype)

    return map_pieces(convert, dtype, x)


@kernel(ops.where, MODEL_DTYPES)
def where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@kernel(ops.squared_l2_norm_grad, FLOATS)
def squared_l2_norm_grad(x: Array, out_grad: Array) -> Array:
    working = working_dtype(x.dtype, out_grad.dtype)
    factor = decode(out_grad.reshape(()), working)
    return map_pieces(lambda x: encode(decode(x, working) * factor * 2, x.dtype), x.dtype, x)
