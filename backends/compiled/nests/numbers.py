"""Floats, integers and bool as values that one piece of arithmetic can serve."""

import numpy as np

from ....ops.formats import BOOL, FLOAT_FORMATS
from ....registry import DType, Layout, Spec
from ..codegen.values import I1, I8, Kind, Value, integer, is_nan, where
from ..formats.decode import decode
from ..formats.encode import Encoding, encode
from ..formats.stored import Stored, storage_kind, working_kind

_OPAQUE = {size: np.dtype(f"V{size}") for size in (1, 2, 4, 8, 16)}


def as_bits(x: Spec) -> Layout:
    """The layout of elements that are only moved, so that dtypes of one width share their code."""
    return Layout(x.shape, _OPAQUE[x.dtype.itemsize], getattr(x, "strides", None))


def to_number(x: Stored, float_kind: Kind = None) -> Value:
    """Floats are decoded. Integers compare as signed, so unsigned ones are made twice as wide."""
    if x.dtype in FLOAT_FORMATS:
        return decode(x, float_kind or working_kind(x.dtype))
    if x.dtype == BOOL:
        return x.bits.differs(0).to(I8)
    return x.bits.to(integer(16 * x.dtype.itemsize)) if x.dtype.kind == "u" else x.bits


def from_number(values: Value, dtype: DType) -> Value:
    """The bits in a dtype. Floats are rounded, integers wrap, and bool is the lowest bit."""
    if values.is_float:
        return encode(values, Encoding(dtype))
    return (values.to(I1) if dtype == BOOL else values).to(storage_kind(dtype))


def greater_or_nan(x: Value, y: Value) -> Value:
    return where((x > y) | is_nan(x), x, y)


def lesser_or_nan(x: Value, y: Value) -> Value:
    return where((x < y) | is_nan(x), x, y)
