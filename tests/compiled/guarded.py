"""Arrays that touch an unreadable page, so that one byte too far is a crash."""

import ctypes
import mmap

import numpy as np
from numpy.lib.array_utils import byte_bounds

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(array, at_end):
    """A copy with the same strides, whose first or last byte lies against a guard page."""
    if array.size == 0:
        return array
    low, high = byte_bounds(array)
    page, size = mmap.PAGESIZE, high - low
    usable = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * page), np.uint8)
    for guard in (0, page + usable):
        assert _protect(memory.ctypes.data + guard, page, 0) == 0
    offset = page + (usable - size if at_end else 0) + array.ctypes.data - low
    copy = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
    copy[...] = array
    return copy
