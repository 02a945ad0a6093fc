"""Codes of four bits, stored two to a byte."""

from __future__ import annotations

from typing import Any, Unpack

from ...registry import Placement, Spec, Tensor, as_dtype, define_op
from ..arguments import as_dtype_among, inferred, require_dtype, require_rank
from ..formats import E2M1, UINT8
from ..layout import with_length

NIBBLES = (as_dtype("int4"), as_dtype("uint4"), E2M1)


@define_op
def pack_nibbles(x: Tensor, **_: Unpack[Placement]) -> Tensor:
    """Store 4-bit codes two to a uint8 along the last axis, the first in the low nibble.

    Args:
        x: int4, uint4 or float4_e2m1fn, with an even last axis.
    """
    require_dtype("x", x, NIBBLES)
    require_rank("x", x, 1)
    if x.shape[-1] % 2:
        raise ValueError(f"x must have an even last axis, not shape {x.shape}")
    return inferred(Spec(with_length(x.shape, -1, x.shape[-1] // 2), UINT8))


@define_op
def unpack_nibbles(x: Tensor, *, dtype: Any, **_: Unpack[Placement]) -> Tensor:
    """Undo `pack_nibbles`.

    Args:
        x: uint8.
        dtype: int4, uint4 or float4_e2m1fn.
    """
    require_dtype("x", x, (UINT8,))
    require_rank("x", x, 1)
    dtype = as_dtype_among("dtype", dtype, NIBBLES)
    return inferred(Spec(with_length(x.shape, -1, x.shape[-1] * 2), dtype), dtype=dtype)
