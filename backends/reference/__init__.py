"""The NumPy kernels: the plain statement of each op's arithmetic, which all others must match."""

from . import affine, block, elementwise, linear, logical, microscaling, nvfp4, reductions
from .declaration import backend

__all__ = [
    "affine",
    "backend",
    "block",
    "elementwise",
    "linear",
    "logical",
    "microscaling",
    "nvfp4",
    "reductions",
]
