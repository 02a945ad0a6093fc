"""Running code in the default floating-point mode, whatever mode the calling thread is in.

A library can make a thread flush subnormal numbers to zero, or round in another direction. NumPy's
arithmetic and Python's own then change with it. In the default mode, subnormals are kept and
results are rounded to nearest, with ties to even.
"""

import ctypes
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# These come from bits, because even reading a float literal depends on the mode. The first is
# 2^-1019, and the second is the subnormal that is 3/8 of the step from there to the next float.
_SMALL: float
_THREE_EIGHTHS: float
_SMALL, _THREE_EIGHTHS = struct.unpack("2d", struct.pack("2Q", 4 << 52, 3))

# This is more than the size of C's fenv_t on any platform.
_Environment = ctypes.c_uint64 * 16


def float_mode_is_default() -> bool:
    """Whether this thread keeps subnormals and rounds to nearest. It is cheap enough for any call.

    Only then does adding 3/4 of a step move a number, while adding 3/8 of a step does not.
    """
    return _SMALL + (_THREE_EIGHTHS + _THREE_EIGHTHS) > _SMALL + _THREE_EIGHTHS


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Use the default mode in a block or a decorated function, and then restore the caller's."""
    if float_mode_is_default():
        yield
        return
    library, default = _math_library()
    callers = _Environment()
    library.fegetenv(callers)
    try:
        library.fesetenv(default)
        if not float_mode_is_default():
            raise RuntimeError("fesetenv did not bring back the default floating-point mode")
        yield
    finally:
        library.fesetenv(callers)


@cache
def _math_library() -> tuple[ctypes.CDLL, object]:
    """The library that has the functions of C's <fenv.h>, and that header's FE_DFL_ENV."""
    if sys.platform == "win32":
        # The first word masks every exception, and leaves the rounding and flushing bits clear.
        return ctypes.CDLL("ucrtbase"), (ctypes.c_uint32 * 2)(0x3F00003F, 0)
    library = ctypes.CDLL(None)
    if sys.platform == "linux":
        return library, ctypes.c_void_p(-1)
    symbol = "_FE_DFL_ENV" if sys.platform == "darwin" else "__fe_dfl_env"
    return library, ctypes.byref(ctypes.c_char.in_dll(library, symbol))
