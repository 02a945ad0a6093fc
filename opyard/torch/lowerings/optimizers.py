"""The step of `torch.optim.AdamW(fused=True)`. Other optimizers arrive as elementwise ops."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

import opyard as oy
from opyard import ops

from ..calls.recording import run_function
from .checks import decline_if, require, require_floats
from .operands import is_number, number_of
from .table import lowers

Tensors = Sequence[Tensor]


@lowers("_fused_adamw_", "_fused_adamw_.tensor_lr")
def adamw(
    params: Tensors,
    grads: Tensors,
    averages: Tensors,
    squares: Tensors,
    largest_squares: Tensors,
    steps: Tensors,
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    decline_if(amsgrad, "amsgrad")
    decline_if(grad_scale is not None or found_inf is not None, "a gradient scaler")
    decline_if(not is_number(lr), "a learning rate on the device")
    attrs = {"beta1": beta1, "beta2": beta2, "epsilon": eps, "weight_decay": weight_decay}
    for param, grad, *moments, step in zip(params, grads, averages, squares, steps, strict=True):
        require_floats(param, grad, *moments)
        require(all(x.shape == param.shape for x in (grad, *moments)))
        tensors = step, param, -grad if maximize else grad, *moments
        run_function(_step, *tensors, learning_rate=number_of(lr), **attrs)


def _step(step: Any, *arrays: Any, **attrs: Any) -> None:
    """PyTorch counts the steps in a tensor on the device, and the op takes a number."""
    ops.adamw(*arrays, step=int(oy.to_host(step).item()), **attrs)
