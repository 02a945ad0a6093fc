"""The CPU's settings for rounding and for subnormals, which each thread has for itself."""

from collections.abc import Iterator
from contextlib import contextmanager

from .control import if_then
from .cpu import CPU
from .function import builder
from .memory import Memory, scratch
from .values import I8, I32, I64, VOID, Value, call, constant

# The bits that are all clear by default. In x86's MXCSR they are FTZ, the rounding mode and DAZ.
# In Arm's FPCR they are AHP, DN, FZ, the rounding mode, FZ16, AH and FIZ.
_UNUSUAL_BITS = 0xE040 if CPU.x86 else 0x7C8_0003


@contextmanager
def ieee_arithmetic() -> Iterator[None]:
    """Round to nearest and keep subnormals, whatever another library has set on this thread."""
    mode = _read_mode()
    is_unusual = (mode & _UNUSUAL_BITS).differs(0)
    with if_then(is_unusual, likely=False):
        _write_mode(mode & ~_UNUSUAL_BITS)
    yield
    with if_then(is_unusual, likely=False):
        _write_mode(mode)


def _read_mode() -> Value:
    if CPU.x86:
        slot = scratch(I32, 1)
        call("llvm.x86.sse.stmxcsr", VOID, _byte_pointer(slot))
        return slot.load()
    return call("llvm.aarch64.get.fpcr", I64) if CPU.arm else constant(0)


def _write_mode(mode: Value) -> None:
    if CPU.x86:
        slot = scratch(I32, 1)
        slot.store(0, mode)
        call("llvm.x86.sse.ldmxcsr", VOID, _byte_pointer(slot))
    elif CPU.arm:
        call("llvm.aarch64.set.fpcr", VOID, mode)


def _byte_pointer(memory: Memory) -> Value:
    return Value(builder().bitcast(memory.pointer(0), I8.as_pointer()))
