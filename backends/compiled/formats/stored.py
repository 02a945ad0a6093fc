"""Elements as they lie in memory."""

from collections.abc import Sequence
from typing import NamedTuple

from ....ops.formats import BFLOAT16, FLOAT8S, FLOAT64, MX_ELEMENTS
from ....registry import DType
from ..codegen.halves import PAIRED
from ..codegen.values import F32, F64, Kind, Order, Value, integer


class Stored(NamedTuple):
    """The bits of some elements, one integer lane each, and the dtype that they are in."""

    bits: Value
    dtype: DType


def storage_kind(dtype: DType) -> Kind:
    return integer(8 * dtype.itemsize)


def best_order(sources: Sequence[DType], target: DType) -> Order:
    """The order of lanes in which these dtypes take the fewest shuffles to convert."""
    if target == BFLOAT16:
        pairs = all(x in (BFLOAT16, *FLOAT8S, *MX_ELEMENTS) for x in sources)
    else:
        pairs = target.itemsize == 1 and all(x == BFLOAT16 for x in sources)
    return PAIRED if pairs else None


def working_kind(*dtypes: DType) -> Kind:
    """The kind of arithmetic on these: float64 if one of them is, else float32."""
    return F64 if FLOAT64 in dtypes else F32
