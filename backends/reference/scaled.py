"""`scaled_matmul`: its float64 formula, rounded once."""

from __future__ import annotations

from typing import Any

from ... import ops
from ...ops.scaled.codes import X_DTYPES
from ...ops.scaled.formula import scaled_matmul_formula
from ...registry import Array
from .conversion import encode
from .declaration import kernel


@kernel(ops.scaled_matmul, X_DTYPES)
def scaled_matmul(*tensors: Any, **attrs: Any) -> Array:
    return encode(scaled_matmul_formula(*tensors, **attrs), attrs["dtype"])
