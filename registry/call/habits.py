"""What each habit that `Numerics` can declare does to a result."""

import ctypes
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ml_dtypes
import numpy as np

from ..core.dtypes import DType, dtype_name
from ..core.spec import Array
from ..device.devices import Device
from ..device.scope import NEUTRAL, run_in
from ..kernel.numerics import IEEE_FLOATS
from ..kernel.plugins import host
from ..op.inference import Call
from .host_plan import host_plan
from .selection import select

# For each CPU: the word of Linux's fenv_t that holds the control register, and its flushing bits.
_FLUSH_BITS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}


def is_ieee_float(dtype: DType) -> bool:
    return dtype_name(dtype) in IEEE_FLOATS


def flushed(x: Array, *, also_float16: bool = False) -> Array:
    """The array with zero in place of each subnormal. Most hardware widens float16 first."""
    if x.dtype.kind == "c":
        parts = np.stack([flushed(np.asarray(x.real)), flushed(np.asarray(x.imag))], axis=-1)
        return parts.view(x.dtype)[..., 0]
    if not is_ieee_float(x.dtype) or (x.dtype == np.float16 and not also_float16):
        return x
    with np.errstate(all="ignore"):
        is_subnormal = np.abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal
        return np.where(is_subnormal, x * x.dtype.type(0), x)


def ulp(values: Array, dtype: DType) -> Array:
    """The gap between neighbouring numbers of `dtype` at each of these float64 values."""
    info = ml_dtypes.finfo(dtype)
    _, exponents = np.frexp(np.maximum(np.abs(values), float(info.smallest_normal)))
    return np.asarray(np.ldexp(float(info.eps), exponents - 1))


def summing_error(count: int, magnitudes: Array, accumulator: DType) -> Array:
    """How far off a sum of `count` terms may be in any order, if each step is rounded."""
    info = ml_dtypes.finfo(accumulator)
    steps = (count + 1) * float(info.eps) / 2
    relative = steps / (1 - steps) if steps < 1 else np.inf
    error = np.where(magnitudes == 0, 0, relative * magnitudes)
    return np.asarray(error + count * float(info.smallest_subnormal))


def results_when_flushing(call: Call, inputs: Sequence[Array]) -> Iterator[Sequence[Array]]:
    """What the reference gives if subnormal inputs are zeros, and if the CPU flushes at each step.

    This raises ValueError if the op refuses such inputs, as it may a scale of zero.
    """
    call = call.made_contiguous()
    selection = select(call, Device(host.reference), NEUTRAL)
    if not selection.found:
        return
    plan = host_plan(call, selection)

    def run(arrays: Sequence[Array]) -> Any:
        return call.unpack(run_in(NEUTRAL, plan, tuple(arrays), None))

    for also_float16 in {False, any(x.dtype == np.float16 for x in inputs)}:
        yield run([flushed(x, also_float16=also_float16).copy() for x in inputs])
    if sys.platform == "linux" and platform.machine() in _FLUSH_BITS:
        copies = [x.copy() for x in inputs]
        run(copies)  # The reference must build any tables that it keeps in the default mode.
        with _flushing_cpu():
            results = run(copies)
        yield results


@contextmanager
def _flushing_cpu() -> Iterator[None]:
    library, (word, bits) = ctypes.CDLL(None), _FLUSH_BITS[platform.machine()]
    usual, flushing = (ctypes.c_uint32 * 32)(), (ctypes.c_uint32 * 32)()
    library.fegetenv(usual)
    library.fegetenv(flushing)
    flushing[word] |= bits
    try:
        library.fesetenv(flushing)
        yield
    finally:
        library.fesetenv(usual)
