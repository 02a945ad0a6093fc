"""Lets a layer's kernel run on the threads that PyTorch's ops around it keep busy."""

import ctypes
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

import opyard as oy


@cache
def pytorch_threads() -> AbstractContextManager[None]:
    """A scope for calls of Numba kernels. It does nothing unless PyTorch uses OpenMP on Linux."""
    if sys.platform != "linux" or not torch.backends.openmp.is_available():
        return nullcontext()
    # The search covers the libraries that PyTorch was linked with, whatever their files are called.
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    address = parallel and ctypes.cast(parallel, ctypes.c_void_p).value
    return oy.openmp_threads(address) if address else nullcontext()
