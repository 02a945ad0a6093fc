"""Logical ops."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.formats import BOOL, LOGICAL_INPUTS
from ...registry import Array
from .conversion import decode
from .declaration import kernel
from .pieces import map_pieces


def _truth(x: Array) -> Array:
    # One-byte formats are decoded first: float8_e8m0fnu has no zero to be compared with.
    return np.not_equal(decode(x) if x.itemsize == 1 else x, 0)


@kernel(ops.logical_and, LOGICAL_INPUTS)
def logical_and(x: Array, y: Array) -> Array:
    return map_pieces(lambda x, y: _truth(x) & _truth(y), BOOL, x, y)


@kernel(ops.logical_or, LOGICAL_INPUTS)
def logical_or(x: Array, y: Array) -> Array:
    return map_pieces(lambda x, y: _truth(x) | _truth(y), BOOL, x, y)


@kernel(ops.logical_xor, LOGICAL_INPUTS)
def logical_xor(x: Array, y: Array) -> Array:
    return map_pieces(lambda x, y: _truth(x) ^ _truth(y), BOOL, x, y)


@kernel(ops.logical_not, LOGICAL_INPUTS)
def logical_not(x: Array) -> Array:
    return map_pieces(lambda x: ~_truth(x), BOOL, x)
