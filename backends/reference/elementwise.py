"""Casts and products."""

from __future__ import annotations

from ... import ops
from ...ops.formats import CAST_SOURCES, FLOATS, working_dtype
from ...registry import Array, DType
from .conversion import decode, encode
from .declaration import kernel
from .pieces import map_pieces


@kernel(ops.cast, CAST_SOURCES)
def cast(x: Array, *, dtype: DType, saturate: bool, round_mode: str) -> Array:
    working = working_dtype(x.dtype)
    return map_pieces(
        lambda x: encode(decode(x, working), dtype, round_mode, saturate=saturate), dtype, x
    )


def _product(x: Array, y: Array) -> Array:
    working = working_dtype(x.dtype, y.dtype)
    return decode(x, working) * decode(y, working)


@kernel(ops.multiply, FLOATS)
def multiply(x: Array, y: Array) -> Array:
    return map_pieces(lambda x, y: encode(_product(x, y), x.dtype), x.dtype, x, y)


@kernel(ops.squared_l2_norm_grad, FLOATS)
def squared_l2_norm_grad(x: Array, out_grad: Array) -> Array:
    return map_pieces(
        lambda x, grad: encode(_product(x, grad) * 2, x.dtype), x.dtype, x, out_grad.reshape(())
    )
