"""The built-in ops' test cases, one module for each family. Only the conformance kit imports it."""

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
