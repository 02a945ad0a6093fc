"""Matrix products."""

from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from ..memory.dtypes import FLOATS
from .checks import decline_if, require
from .operands import HALVES, operand
from .table import lowers


def _is_transposed(x: Tensor) -> bool:
    return bool(x.dim() > 1 and not x.is_contiguous() and x.mT.is_contiguous())


@lowers("bmm")
def product(x: Tensor, y: Tensor) -> Tensor:
    """A transposed operand is passed as it lies in memory, so that no device has to copy it."""
    require(x.dtype == y.dtype)
    transpose_x, transpose_y = _is_transposed(operand(x, x.dtype)), _is_transposed(y)
    x, y = x.mT if transpose_x else x, y.mT if transpose_y else y
    return run(ops.matmul, x, y, transpose_x=transpose_x, transpose_y=transpose_y)


@lowers("mm")
def matrix_product(x: Tensor, y: Tensor) -> Tensor:
    """Where a gradient is needed, this is how a linear layer without a bias arrives."""
    if x.is_contiguous() and _is_transposed(y) and _is_layer(x, y.t(), None):
        return run(ops.linear, x, y.t(), None)
    return product(x, y)


@lowers("matmul")
def matmul(x: Tensor, y: Tensor) -> Tensor:
    decline_if(x.dim() < 2 or y.dim() < 2, "vectors")
    return product(x, y)


@lowers("dot", "vdot")
def dot(x: Tensor, y: Tensor) -> Tensor:
    require(x.dim() == y.dim() == 1)
    return product(x, y)


@lowers("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    decline_if(not _is_layer(x, weight, bias), "these shapes or dtypes")
    return run(ops.linear, x, weight, bias)


def _is_layer(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether `ops.linear` takes the tensors, with the weight as it lies in memory."""
    if bias is not None and (bias.shape, bias.dtype) != (weight.shape[:1], x.dtype):
        return False
    is_matrix = weight.dim() == 2 and not _is_transposed(weight)
    return bool(is_matrix and x.dim() and x.dtype == weight.dtype and x.dtype in FLOATS)


@lowers("addmm", "baddbmm", "addmv")
def add_product(bias: Tensor, x: Tensor, y: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    require(bias.dtype == x.dtype == y.dtype)
    if beta == alpha == 1 and y.dim() == 2 and _is_layer(x, y.t(), bias):
        return run(ops.linear, x, y.t(), bias)
    if x.dtype in HALVES and (beta != 0 or alpha != 1):
        # PyTorch rounds once, at the end.
        return add_product(bias.float(), x.float(), y.float(), beta, alpha).to(x.dtype)
    if not x.is_floating_point():
        beta, alpha = int(beta), int(alpha)
    decline_if(alpha == 0, "alpha=0")
    scaled = product(x, y) if alpha == 1 else product(x, y) * alpha
    # With beta=0, NaN in the bias is ignored.
    return scaled if beta == 0 else torch.add(scaled, bias, alpha=beta)


@lowers("addr_")
def add_outer_product(x: Tensor, u: Tensor, v: Tensor, **factors: Any) -> Tensor:
    """PyTorch's own passes x as `out` too, and would then let it grow."""
    result = torch.addr(x, u, v, **factors)
    require((result.shape, result.dtype) == (x.shape, x.dtype))
    return x.copy_(result)
