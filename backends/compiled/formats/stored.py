"""Elements as they lie in memory."""

from typing import NamedTuple

from ....ops.formats import FLOAT64
from ....registry import DType
from ..codegen.values import F32, F64, Kind, Value, integer


class Stored(NamedTuple):
    """The bits of some elements, one integer lane each, and the dtype that they are in."""

    bits: Value
    dtype: DType


def storage_kind(dtype: DType) -> Kind:
    return integer(8 * dtype.itemsize)


def working_kind(*dtypes: DType) -> Kind:
    """The kind of arithmetic on these: float64 if one of them is, else float32."""
    return F64 if FLOAT64 in dtypes else F32
