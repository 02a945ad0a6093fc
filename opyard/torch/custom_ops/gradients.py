"""Straight-through gradients: rounding counts as the identity, and clipping as a constant."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# The attributes of `quantize_linear` that `dequantize_linear` shares.
_RANGE = ("quant_axis", "bit_length", "qmin", "qmax")


def register() -> None:
    """Only float codes can carry a gradient. A scale or a zero point gets none."""
    rules: dict[str, Callable[..., Tensor]] = {
        "cast": _cast,
        "quantize_linear": _quantize,
        "dequantize_linear": _dequantize,
    }
    for name, rule in rules.items():
        torch.library.register_autograd(f"opyard::{name}", _backward(rule), setup_context=_save)


def straight_through(x: Tensor, rounded: Tensor) -> Tensor:
    """The values of `rounded`, with the gradient going to x unchanged.

    `rounded` is x after any quantizer and its inverse, for training with quantization in the loop.
    """
    return _StraightThrough.apply(x, rounded.detach())


class _StraightThrough(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, x: Tensor, rounded: Tensor) -> Tensor:
        if x.shape != rounded.shape:
            raise ValueError(f"x has shape {list(x.shape)}, but rounded has {list(rounded.shape)}")
        return rounded.to(x.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


def _save(ctx: Any, inputs: Any, keyword_only_inputs: dict[str, Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)
    ctx.attrs = keyword_only_inputs


def _backward(rule: Callable[..., Tensor]) -> Callable[..., Any]:
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, *others = ctx.saved_tensors
        x_grad = rule(grad, x, *others, **ctx.attrs).to(x.dtype)
        return x_grad, *[None] * (len(ctx.needs_input_grad) - 1)

    return backward


def _cast(grad: Tensor, x: Tensor, **_: Any) -> Tensor:
    return grad


def _step(like: Tensor, scale: Tensor, attrs: dict[str, Any]) -> Tensor:
    """What a code of 1 stands for, at each element."""
    ones = torch.ones_like(like, dtype=torch.promote_types(scale.dtype, torch.float32))
    return torch.ops.opyard.dequantize_linear(ones, scale, **{k: attrs[k] for k in _RANGE})


def _quantize(grad: Tensor, x: Tensor, scale: Tensor, zero_point: Any, **attrs: Any) -> Tensor:
    if attrs["only_observer"]:
        return grad
    x, scale = x.detach(), scale.detach()

    def round_trip(value: float) -> Tensor:
        codes = torch.ops.opyard.quantize_linear(
            torch.full_like(x, value), scale, zero_point, **attrs
        )
        return torch.ops.opyard.dequantize_linear(codes, scale, zero_point, **shared)

    shared = {k: attrs[k] for k in _RANGE}
    step = _step(x, scale, attrs)
    inside = (x >= round_trip(-torch.inf)) & (x <= round_trip(torch.inf)) & (step > 0)
    return torch.where(inside, grad / step, 0)


def _dequantize(grad: Tensor, x: Tensor, scale: Tensor, zero_point: Any, **attrs: Any) -> Tensor:
    return grad if attrs["only_observer"] else grad * _step(x, scale.detach(), attrs)
