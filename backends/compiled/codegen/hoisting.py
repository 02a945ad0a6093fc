"""Moves work that is the same in every turn of a loop to before the loop.

LLVM has a pass for this, but llvmlite offers it only in pipelines that double the compile time.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

# These are safe to run even if the loop would not have reached them. Integer division is not.
_HARMLESS = frozenset(
    {"add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor", "icmp", "select"}
    | {"fadd", "fsub", "fmul", "fdiv", "fneg", "fcmp"}
    | {"trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "sitofp", "uitofp", "bitcast"}
    | {"shufflevector", "insertelement", "extractelement"}
)


def hoist_invariants(blocks: Sequence[Any], before: Any) -> None:
    """Move what depends on nothing in a loop's `blocks` to the end of the block `before` them."""
    inside = {id(block) for block in blocks}
    for block in blocks:
        kept = []
        for instruction in block.instructions:
            parents = (getattr(operand, "parent", None) for operand in instruction.operands)
            if _is_harmless(instruction) and inside.isdisjoint(map(id, parents)):
                instruction.parent = before
                before.instructions.insert(-1, instruction)
            else:
                kept.append(instruction)
        block.instructions[:] = kept


def _is_harmless(instruction: Any) -> bool:
    if not isinstance(instruction, ir.CallInstr):
        return instruction.opname in _HARMLESS
    # An intrinsic from vectors to a vector touches no memory.
    types = [instruction.type, *(argument.type for argument in instruction.args)]
    return instruction.callee.name.startswith("llvm.") and all(
        isinstance(each, ir.VectorType) and not each.element.is_pointer for each in types
    )
