"""Pooling over two axes, and its gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from opyard import ops

from ..calls.decompositions import decomposition_for
from ..calls.recording import run, run_in_place
from ..private import overload
from .checks import decline_if, require_within
from .operands import in_format_of
from .table import lowers

Sizes = Sequence[int]


def _pair(values: Sizes) -> tuple[int, int]:
    return values[0], values[-1]


@lowers("max_pool2d_with_indices")
def max_pool(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    decline_if(not x.is_floating_point(), "integers")
    values, indices = run(
        ops.max_pool2d,
        x,
        kernel_size=_pair(kernel_size),
        stride=_pair(stride or kernel_size),
        padding=_pair(padding),
        dilation=_pair(dilation),
        ceil_mode=ceil_mode,
    )
    return values, indices


@lowers("max_pool2d_with_indices_backward", "adaptive_max_pool2d_backward")
def max_pool_backward(grad: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    """Each gradient goes to where its maximum was. The indices are the last argument."""
    result, indices = x.new_zeros(x.shape).flatten(-2), rest[-1].flatten(-2)
    require_within(indices, 0, result.shape[-1])
    run_in_place(ops.put_along_axis, result, indices, grad.flatten(-2), axis=-1, reduce="add")
    return result.view(x.shape)


def _keeping_format(name: str, x: Tensor, *rest: Any) -> Tensor:
    """PyTorch's decompositions of these forget that the channels were last."""
    decomposition: Any = decomposition_for(overload(name))
    return in_format_of(decomposition(x, *rest), x)


for _name in ("_adaptive_avg_pool2d", "max_unpool2d"):
    lowers(_name)(partial(_keeping_format, _name))
