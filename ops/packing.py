"""The shapes of FP4 codes that are stored two to a byte, the first in the low nibble."""

from __future__ import annotations

from collections.abc import Sequence

from ..registry import DType, Spec, dtype_name
from .arguments import require_dtype, require_rank
from .formats import E2M1, UINT8
from .layout import Shape, with_length


def stored_codes(x: Spec, element: DType, packed: bool) -> Spec:
    """The tensor that holds the codes of `x`."""
    if not packed:
        return Spec(x.shape, element)
    if element != E2M1:
        raise ValueError(f"packed=True needs dst_type float4_e2m1fn, not {dtype_name(element)}")
    if x.shape[-1] % 2:
        raise ValueError(f"packed=True needs an even last axis, but x has shape {x.shape}")
    return Spec(with_length(x.shape, -1, x.shape[-1] // 2), UINT8)


def element_shape(y: Spec, elements: Sequence[DType], packed: bool) -> Shape:
    """Check stored codes, and return the shape of the elements in them."""
    require_dtype(f"y with packed={packed}", y, (UINT8,) if packed else elements)
    require_rank("y", y, 1)
    return with_length(y.shape, -1, y.shape[-1] * 2) if packed else y.shape
