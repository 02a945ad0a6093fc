"""Operands as an opyard op wants them, and results as PyTorch lays them out."""

from typing import Any

import torch
from torch import Tensor

from ..calls.recording import constant, run
from ..calls.schemas import number_as_tensor
from ..memory.dtypes import COMPUTED
from ..memory.layouts import inverse, memory_order
from ..private import suggest_memory_format
from .checks import decline_if

HALVES = (torch.float16, torch.bfloat16)


def is_number(x: Any) -> bool:
    """Whether an operand is a Python number or a 0-d host tensor."""
    return not isinstance(x, Tensor) or bool(x.is_cpu)


def number_of(x: Any) -> Any:
    return x.item() if isinstance(x, Tensor) else x


def operand(x: Any, dtype: torch.dtype) -> Tensor:
    """A tensor or a number as a tensor of a dtype on the device."""
    decline_if(dtype not in COMPUTED, str(dtype))
    return constant(number_as_tensor(number_of(x), dtype)) if is_number(x) else x.to(dtype)


def checked_number(value: Any, dtype: torch.dtype, count: int = 2) -> Tensor:
    """A number as a host tensor. Raises if it doesn't fit, as PyTorch does for a `Scalar`.

    `count` is how many elements it fills. For a single one, PyTorch lets 16-bit floats overflow.
    """
    return torch.empty(1 if count == 1 else 2, dtype=dtype, device="cpu").fill_(value)[0]


def float_type(dtype: torch.dtype) -> torch.dtype:
    """The dtype of a function's result: integers give the default float."""
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()


def working_type(dtype: torch.dtype) -> torch.dtype:
    """The dtype that PyTorch computes in."""
    return torch.float32 if dtype in HALVES else dtype


def widened(x: Tensor) -> Tensor:
    return x.to(working_type(x.dtype))


def pointwise(op: Any, /, *tensors: Tensor, **attrs: Any) -> Tensor:
    """Run an elementwise op with its axes in memory order, which PyTorch's result keeps."""
    order = memory_order(*tensors)
    if order == sorted(order):
        return run(op, *tensors, **attrs)
    aligned = [
        x[(None,) * (len(order) - x.dim())].permute(order) if x.dim() else x for x in tensors
    ]
    return run(op, *aligned, **attrs).permute(inverse(order))


def in_format_of(result: Tensor, *inputs: Tensor) -> Tensor:
    """A result with its channels last, if one of the inputs has."""
    formats = {suggest_memory_format(x) for x in inputs if x.dim() == result.dim()}
    formats.discard(torch.contiguous_format)
    return result.contiguous(memory_format=formats.pop() if formats else torch.contiguous_format)
