"""One module for each family of ops: its recipes, and the grids that they run on."""

from . import affine, block, elementwise, linear, logical, microscaling, nvfp4, reductions

__all__ = [
    "affine",
    "block",
    "elementwise",
    "linear",
    "logical",
    "microscaling",
    "nvfp4",
    "reductions",
]
