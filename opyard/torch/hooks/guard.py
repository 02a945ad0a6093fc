"""The device guard, which PyTorch's C++ asks for the current device and stream.

The guard that PyTorch offers always answers with index 0 and stream 0, but calls into Python for
the device's type. It is also asked from destructors, where any exception aborts the process, and
calling into Python raises one whenever a backward hook has failed or Ctrl-C has just been pressed.
So the guard's queries are replaced by one function in machine code, which gives the same answers.
"""

import ctypes
import os
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

from ..private import GUARD_METHOD_COUNT, GUARD_QUERIES, SLOT_TYPE, DeviceGuard, cpp_address

# Run-time type information is stored before the first entry of a table of virtual methods.
_HEADER_ENTRIES = 2
_HEADER_BYTES = _HEADER_ENTRIES * ctypes.sizeof(ctypes.c_void_p)


def make_guard() -> Any:
    guard = DeviceGuard()
    # It is never freed, since PyTorch may still ask while the interpreter is shutting down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(guard))
    if os.name == "posix":  # Windows returns structures in memory, not in registers.
        _replace_queries(guard)
    return guard


def _replace_queries(guard: Any) -> None:
    # A C++ object starts with the address of its table of virtual methods.
    address = ctypes.c_size_t.from_address(cpp_address(guard))
    table = guard.table = (ctypes.c_void_p * (_HEADER_ENTRIES + GUARD_METHOD_COUNT))()
    ctypes.memmove(table, address.value - _HEADER_BYTES, ctypes.sizeof(table))
    guard.engine = _compile_answer()
    for position in GUARD_QUERIES:
        table[_HEADER_ENTRIES + position] = guard.engine.get_function_address("answer")
    address.value = ctypes.addressof(table) + _HEADER_BYTES


def _compile_answer() -> Any:
    """A function that returns the device's type in the first result register, and 0 in the second.

    That is a DeviceType, a Device of index 0 and a Stream of that device, all at once.
    """
    module, pair = ir.Module(), ir.LiteralStructType([ir.IntType(64)] * 2)
    function = ir.Function(module, ir.FunctionType(pair, []), "answer")
    ir.IRBuilder(function.append_basic_block()).ret(pair([int(SLOT_TYPE), 0]))
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine
