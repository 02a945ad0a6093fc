"""The Numba back end: vector loops, compiled for each dtype on first use and cached on disk.

`kernels` says what each op computes. `formats` converts numbers, and `maths` has functions such as
exp. `loops` walks tensors in tiles, `nests` walks them line by line, and `products` multiplies
matrices. `codegen` turns all of these into machine code, with llvmlite, and runs it on threads.
"""

from . import kernels
from .declaration import backend

__all__ = ["backend", "kernels"]
