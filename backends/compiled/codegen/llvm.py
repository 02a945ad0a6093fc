"""Turns LLVM text into object code, and loads object code into the process.

Call these functions only through `run_uninterrupted`.
"""

import ctypes
from functools import cache
from typing import Any

from llvmlite import binding

from .cpu import CPU
from .function import FUNCTION_NAME

# The loops are written as vectors already, so few passes find anything to improve.
_PASSES = ("sroa", "instruction_combine", "simplify_cfg", "loop_rotate", "simplify_cfg")
_CODE_GENERATION_LEVEL = 2
SETTINGS = (_PASSES, _CODE_GENERATION_LEVEL)


def compile_text(text: str, symbol: str) -> bytes:
    """The object code of a module, with its function renamed to `symbol`."""
    machine = _machine()
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = CPU.triple, str(machine.target_data)
        module.get_function(FUNCTION_NAME).name = symbol
        module.verify()
        optimize(module, machine)
        return bytes(machine.emit_object(module))


def optimize(module: Any, machine: Any) -> None:
    with (
        binding.create_pipeline_tuning_options() as options,
        binding.create_pass_builder(machine, options) as builder,
        binding.create_new_module_pass_manager() as manager,
    ):
        for name in _PASSES:
            getattr(manager, f"add_{name}_pass")()
        manager.run(module, builder)


def load(object_code: bytes, symbol: str) -> int:
    """The address of the object code's function, which stays loaded until the process ends."""
    engine = _engine()
    with binding.ObjectFileRef.from_data(object_code) as object_file:
        engine.add_object_file(object_file)
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


def _create_machine() -> Any:
    return binding.Target.from_triple(CPU.triple).create_target_machine(
        CPU.name,
        CPU.features,
        opt=_CODE_GENERATION_LEVEL,
        reloc="static" if CPU.x86 else "default",
        jit=True,
    )


_machine = cache(_create_machine)


@cache
def _engine() -> Any:
    binding.check_jit_execution()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _create_machine())
    # Workers run its code even while Python exits, so this reference is never released.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine
