"""Layers that keep their weights quantized. They are for inference."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import opyard as oy
from opyard import ops
from opyard.checkpoints import QuantizedWeight

from ..memory.dtypes import as_ndarray, as_tensor
from ..memory.layouts import dense_strides
from ..memory.places import place_at
from ..memory.tensors import array_of, new_tensor, on_device


class ScaledLinear(nn.Module):
    """`nn.Linear` with a quantized weight, or a stack of such layers.

    Codes and scales are buffers of integers, so `.to()` moves them but never rounds them.
    """

    def __init__(self, weight: QuantizedWeight, bias: nn.Parameter | None = None) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape[-2:]
        self.bias, self.attrs = bias, weight.attrs
        self.dtypes = {name: array.dtype for name, array in weight.tensors.items()}
        for name, array in weight.tensors.items():
            self.register_buffer(name, torch.from_numpy(array.view(f"i{array.itemsize}")))

    def forward(self, x: Tensor, counts: Tensor | None = None) -> Tensor:
        """For a stack, `counts` says how many rows of x each layer gets."""
        if x.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("Quantized layers have no gradient: run them under torch.no_grad()")
        is_on_device = on_device(x)
        array: Callable[[Tensor], Any] = array_of if is_on_device else as_ndarray
        tensors = {name: self._array(name, array) for name in self.dtypes}
        if (bias := self.bias) is not None:
            tensors["bias"] = array(bias.to(x.dtype))
        if counts is not None:
            tensors |= {"group_list": array(counts), "group_list_type": 1}
        if not is_on_device:
            return as_tensor(ops.scaled_matmul(array(x), **tensors, **self.attrs), x.dtype)
        place = place_at(x.device)
        y = ops.scaled_matmul(array(x), **tensors, **self.attrs, device=place.name)
        return new_tensor(place, y, y.nbytes, y.shape, dense_strides(y.shape), x.dtype)

    def _array(self, name: str, array: Callable[[Tensor], Any]) -> Any:
        buffer: Any = self._buffers[name]
        if array is as_ndarray:
            return buffer.numpy().view(self.dtypes[name])
        bits = array(buffer)
        return oy.as_strided(bits, bits.shape, bits.strides, 0, self.dtypes[name])

    def extra_repr(self) -> str:
        codes, block = self.attrs["code_dtype"], self.attrs["block_size"]
        return f"{self.in_features}, {self.out_features}, codes={codes}, block_size={block}"


class ScaledExperts(nn.Module):
    """The experts of a transformers layer, as grouped products.

    `gate` takes the joined results of the `inner` layers, and gives the input of the `outer` one.
    """

    def __init__(
        self, inner: Sequence[ScaledLinear], gate: Callable[[Tensor], Tensor], outer: ScaledLinear
    ) -> None:
        super().__init__()
        self.inner, self.gate, self.outer = nn.ModuleList(inner), gate, outer

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        experts = top_k_index.flatten()
        order = experts.argsort(stable=True)
        counts = experts.bincount(minlength=len(self.outer.get_buffer("w")))
        x = hidden_states[order // top_k_index.shape[-1]]
        y = self.outer(self.gate(torch.cat([layer(x, counts) for layer in self.inner], -1)), counts)
        by_token: Tensor = y[order.argsort()].unflatten(0, top_k_index.shape)
        return (by_token * top_k_weights[..., None]).sum(1).to(hidden_states.dtype)


def stacked(weights: Sequence[QuantizedWeight]) -> QuantizedWeight:
    """One stack from the matrices of several experts."""
    first = weights[0]
    tensors = {name: np.stack([each.tensors[name] for each in weights]) for name in first.tensors}
    return QuantizedWeight((len(weights), *first.shape), tensors, first.attrs)
