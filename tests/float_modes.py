"""Putting the thread in the floating-point modes that other libraries leave it in."""

import ctypes
import platform
from contextlib import contextmanager

import pytest

# For each CPU: the word of glibc's fenv_t that holds the control register, and each mode's bits.
_WORD, _BITS = {
    "x86_64": (
        7,
        {
            "flush_both": 0x8040,  # torch.set_flush_denormal(True) sets these two.
            "flush_results": 0x8000,
            "flush_operands": 0x0040,
            "downward": 0x2000,
            "upward": 0x4000,
            "toward_zero": 0x6000,
        },
    ),
    "aarch64": (
        0,
        {"flush_both": 1 << 24, "downward": 2 << 22, "upward": 1 << 22, "toward_zero": 3 << 22},
    ),
}.get(platform.machine(), (0, {}))

MODES = list(_BITS) if platform.libc_ver()[0] == "glibc" else []
in_each_mode = pytest.mark.parametrize("mode", MODES)


def _environment():
    environment = (ctypes.c_uint32 * 8)()
    ctypes.CDLL("libm.so.6").fegetenv(environment)
    return environment


def _mode_bits():
    return [_environment()[_WORD] & bits for bits in _BITS.values()]


@contextmanager
def float_mode(mode):
    """Run a block in `mode`, and check that the block leaves the thread in that mode."""
    usual, unusual = _environment(), _environment()
    unusual[_WORD] |= _BITS[mode]
    set_environment = ctypes.CDLL("libm.so.6").fesetenv
    set_environment(unusual)
    try:
        before = _mode_bits()
        yield
        assert _mode_bits() == before, "the caller's floating-point mode was not restored"
    finally:
        set_environment(usual)
