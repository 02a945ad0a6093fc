"""Layer, RMS and batch normalisation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from .checks import decline_if, require, require_floats
from .operands import HALVES, in_format_of, widened, working_type
from .table import lowers


def _parameter_type(x: Tensor, *parameters: Tensor | None) -> torch.dtype:
    """The one dtype of a norm's parameters: that of x, or float32 beside 16 bits."""
    require_floats(x)
    dtypes = {each.dtype for each in parameters if each is not None} or {x.dtype}
    require(dtypes == {x.dtype} or (dtypes == {torch.float32} and x.dtype in HALVES))
    return dtypes.pop()


def _as_rows(x: Tensor, shape: Sequence[int], *parameters: Tensor | None) -> list[Any]:
    """The tensors with the normalised axes as one."""
    require(shape and x.shape[-len(shape) :] == tuple(shape))
    require(all(each is None or each.shape == tuple(shape) for each in parameters))
    decline_if(not x.numel(), "an empty tensor")
    _parameter_type(x, *parameters)
    return [each if each is None else each.flatten(-len(shape)) for each in (x, *parameters)]


@lowers("layer_norm")
def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    return run(ops.layer_norm, *_as_rows(x, shape, weight, bias), epsilon=eps).view(x.shape)


@lowers("native_layer_norm")
def layer_norm_and_statistics(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    """With the mean and the reciprocal of the deviation, which the gradient needs."""
    result, dtype = layer_norm(x, shape, weight, bias, eps), _parameter_type(x, weight, bias)
    axes = tuple(range(x.dim() - len(shape), x.dim()))
    mean, variance = run(ops.moments, x, axis=axes, keepdims=True)
    return result, mean.to(dtype), (variance + eps).rsqrt().to(dtype)


@lowers("rms_norm")
def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    decline_if(weight is not None and weight.dtype != x.dtype, "a weight of another dtype")
    decline_if(not x.is_floating_point() or not x.is_contiguous(), "this dtype or these strides")
    epsilon = torch.finfo(working_type(x.dtype)).eps if eps is None else eps
    return run(ops.rms_norm, *_as_rows(x, shape, weight), epsilon=epsilon).view(x.shape)


@lowers("native_batch_norm", "_native_batch_norm_legit")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    dtype = _parameter_type(x, weight, bias, running_mean, running_var)
    decline_if(not x.numel(), "an empty tensor")
    require(x.dim() >= 2 and (running_mean is None) == (running_var is None))
    if not training:
        require(running_mean is not None)
        result = run(ops.batch_norm, x, running_mean, running_var, weight, bias, epsilon=eps)
        return in_format_of(result, x), x.new_empty(0, dtype=dtype), x.new_empty(0, dtype=dtype)
    mean, variance = run(ops.moments, x, axis=(0, *range(2, x.dim())))
    result = run(ops.batch_norm, x, mean, variance, weight, bias, epsilon=eps)
    if running_mean is not None and running_var is not None:
        count = x.numel() // x.shape[1]
        decline_if(count == 1, "one value for each channel")
        require(running_mean.shape == running_var.shape == mean.shape)
        for running, now in ((running_mean, mean), (running_var, variance * (count / (count - 1)))):
            running.copy_(now * momentum + running.to(now.dtype) * (1 - momentum))
    return in_format_of(result, x), mean.to(dtype), (variance + eps).rsqrt().to(dtype)


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(x: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *rest)


@lowers("_weight_norm_interface_backward")
def weight_norm_backward(
    grad: Tensor, direction: Tensor, gain: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    """The gradients of the direction and the gain of `direction * gain / norms`."""
    require(dim in (0, direction.dim() - 1) and grad.shape == direction.shape)
    decline_if(direction.dim() < 2, "a vector")
    others = [axis for axis in range(direction.dim()) if axis != dim]
    unit = widened(direction) / norms
    gain_grad = (widened(grad) * unit).sum(others, keepdim=True)
    direction_grad = (grad - unit * gain_grad) * (gain / norms)
    return direction_grad.to(direction.dtype), gain_grad.to(gain.dtype).view(gain.shape)
