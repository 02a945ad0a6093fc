"""What a built-in op does with memory that nothing wrote.

Programs may move such memory about, as PyTorch does when it clones an empty tensor. The copy then
counts as unwritten too. It is an error to compute with it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...registry import Array, Launch, Operand, get_op, schema_of
from .buffers import UNWRITTEN, Use
from .moving_ops import COPYING_OPS, SELECTING_OPS
from .operands import describe, region_of, values_of
from .reports import LaunchError

_SELECTORS = ("condition", "index")


def marks_of_result(full_name: str, launch: Launch, reads: Sequence[Use]) -> Array:
    """The marks of the op's one output, when some of what it reads is unwritten."""
    operands = (*launch.inputs, *launch.outputs)
    marks = [
        buffer.marks_in(region or region_of(operand))
        for operand, (buffer, region) in zip(operands, reads, strict=False)
    ]
    if full_name in COPYING_OPS:
        is_same_width = marks[0].shape[-1] == launch.outputs[0].spec.dtype.itemsize
        return marks[0] if is_same_width else marks[0][..., :1]
    if full_name not in SELECTING_OPS:
        for operand, each in zip(operands, marks, strict=False):
            _require_written(operand, each)
    # The op itself shows where each element goes, if it is given the marks in place of the values.
    tensors: dict[str, Any] = {}
    for operand, each in zip(operands, marks, strict=False):
        is_added = operand.name == "values" and launch.attrs["reduce"] == "add"
        if operand.name in _SELECTORS or is_added:
            _require_written(operand, each)
        if operand.name in _SELECTORS:
            tensors[operand.name] = values_of(operand)
        else:
            tensors[operand.name] = each[..., 0].copy()
    if schema_of(full_name).tensor_list:
        tensors = {"xs": list(tensors.values())}
    result: Array = get_op(full_name)(**tensors, **launch.attrs, device="numpy")
    return result[..., None]


def _require_written(operand: Operand, marks: Array) -> None:
    if marks.any():
        raise unwritten_error(operand, marks)


def unwritten_error(operand: Operand, marks: Array) -> LaunchError:
    mask = (marks == UNWRITTEN).any(axis=-1)
    first = [int(i) for i in np.unravel_index(mask.argmax(), mask.shape)]
    return LaunchError(
        f"the kernel read memory that nothing wrote: {mask.sum():,} of {mask.size:,} elements are "
        f"unwritten, from index {first} of {describe(operand)}"
    )
