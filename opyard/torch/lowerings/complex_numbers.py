"""The complex arithmetic of rotary position embeddings, on pairs of floats."""

from typing import Any

import torch
from torch import Tensor

from .checks import decline_if, require
from .operands import is_number, number_of
from .table import lowers

_PARTS = {torch.complex64: torch.float32, torch.complex128: torch.float64}


def parts_of(z: Any, dtype: torch.dtype) -> tuple[Any, Any]:
    """The real and imaginary parts of a tensor or a number, for a result of this complex dtype."""
    decline_if(dtype not in _PARTS, str(dtype))
    if is_number(z):
        return float(number_of(z).real), float(number_of(z).imag)
    if not z.is_complex():
        return z.to(_PARTS[dtype]), 0.0
    real, imaginary = torch.view_as_real(z).to(_PARTS[dtype]).unbind(-1)
    return real, imaginary


@lowers("complex")
def from_parts(real: Tensor, imaginary: Tensor) -> Tensor:
    require(real.dtype == imaginary.dtype)
    decline_if(real.dtype not in _PARTS.values() or real.is_cpu or imaginary.is_cpu, "these parts")
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


@lowers("polar")
def polar(length: Tensor, angle: Tensor) -> Tensor:
    require(length.dtype == angle.dtype and length.dtype in _PARTS.values())
    return from_parts(length * angle.cos(), length * angle.sin())


def complex_product(x: Any, y: Any, dtype: torch.dtype) -> Tensor:
    (a, b), (c, d) = parts_of(x, dtype), parts_of(y, dtype)
    return from_parts(a * c - b * d, a * d + b * c)
