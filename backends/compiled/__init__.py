"""The Numba back end: vector loops, compiled for each dtype on first use and cached on disk.

`kernels` says what each op computes, `formats` converts numbers, `loops` walks tensors, and
`codegen` turns all three into machine code and runs it on threads.
"""

from . import kernels
from .declaration import backend

__all__ = ["backend", "kernels"]
