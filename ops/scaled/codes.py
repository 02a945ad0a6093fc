"""The ways in which `scaled_matmul`'s codes and scales are stored."""

from __future__ import annotations

from typing import Any

from ...registry import DType, Spec, dtype_name
from ..arguments import as_dtype_among, require_dtype
from ..dtype_groups import INT32
from ..formats import (
    BLOCK_INPUTS,
    E1M2,
    E2M1,
    E2M3,
    E3M2,
    E4M3FN,
    E5M2,
    E8M0,
    FLOAT8S,
    FLOATS,
    HIFLOAT8,
    INT4,
    INT8,
    UINT4,
    UINT8,
)

NIBBLES = (E2M1, INT4, UINT4)
CODES = (*FLOAT8S, HIFLOAT8, E2M3, E3M2, E1M2, *NIBBLES, INT8, UINT8)
SCALES = (*FLOATS, E4M3FN, E8M0, UINT8)
X_CODES = (E4M3FN, E5M2, INT8)
X_DTYPES = (*BLOCK_INPUTS, *X_CODES)
# The codes that each dtype may hold when it is packed. The first is the default.
_PACKED_CODES = {UINT8: NIBBLES, INT32: (INT4, INT8)}


def code_dtype_of(w: Spec, packed: bool, given: Any) -> DType:
    """Check the stored weights, and return the dtype of the codes in them."""
    require_dtype(f"w with packed={packed}", w, tuple(_PACKED_CODES) if packed else CODES)
    allowed = _PACKED_CODES[w.dtype] if packed else (w.dtype,)
    if given is None:
        return allowed[0]
    name = f"code_dtype for w of {dtype_name(w.dtype)} with packed={packed}"
    return as_dtype_among(name, given, allowed)


def codes_per_byte(stored: DType, codes: DType) -> int:
    return 2 if stored != codes and codes in NIBBLES else 1


def codes_per_element(stored: DType, codes: DType) -> int:
    return stored.itemsize * codes_per_byte(stored, codes)


def unsigned_offset(stored: DType, codes: DType) -> tuple[DType, int]:
    """The dtype that the stored bits have, and what to subtract from their values."""
    if stored != INT32:
        return codes, 0
    return (UINT4, 8) if codes == INT4 else (UINT8, 128)


def scale_dtype(stored: DType) -> DType:
    return E8M0 if stored == UINT8 else stored


def x_block(x: Spec, x_scale: Spec, columns: int) -> int:
    """How many columns of x share a scale, if `columns` of the weights do."""
    return columns if x_scale.size != 1 and x_scale.shape[-1] != 1 else max(x.shape[-1], 1)
