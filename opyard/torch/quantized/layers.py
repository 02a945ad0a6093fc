"""Layers that keep their weights quantized. They are for inference."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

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
from .threads import pytorch_threads


class _Views(NamedTuple):
    """A layer's buffers as ndarrays, which take longer to make than a small product does."""

    addresses: list[int]
    arrays: dict[str, Any]

    def __reduce__(self) -> Any:
        """A copy of the layer makes its own."""
        return _Views, ([], {})


class _WithoutGradient(torch.autograd.Function):  # type: ignore[misc]
    """Ties a result to its input, so that a backward pass fails and doesn't skip the layer."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        return y.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        raise RuntimeError("Quantized layers are for inference, and have no gradient")


class ScaledLinear(nn.Module):  # type: ignore[misc]
    """`nn.Linear` with a quantized weight, or a stack of such layers.

    Codes and scales are buffers of integers, so `.to()` moves them but never rounds them.
    """

    def __init__(self, weight: QuantizedWeight, bias: nn.Parameter | None = None) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape[-2:]
        self.bias, self.attrs = bias, weight.attrs
        self.dtypes = {name: array.dtype for name, array in weight.tensors.items()}
        self._views = _Views([], {})
        for name, array in weight.tensors.items():
            self.register_buffer(name, torch.from_numpy(array.view(f"i{array.itemsize}")))

    def forward(self, x: Tensor, counts: Tensor | None = None) -> Tensor:
        """For a stack, `counts` says how many rows of x each layer gets."""
        y = self._on_device(x, counts) if on_device(x) else self._on_host(x, counts)
        if x.requires_grad and torch.is_grad_enabled():
            y = _WithoutGradient.apply(x, y)
        return y

    def _on_host(self, x: Tensor, counts: Tensor | None) -> Tensor:
        buffers: Any = self._buffers
        addresses = [each.data_ptr() for each in buffers.values()]
        if addresses != self._views.addresses:
            arrays = {name: buffers[name].numpy().view(self.dtypes[name]) for name in buffers}
            self._views = _Views(addresses, arrays)
        others = self._others(x, counts, as_ndarray)
        with pytorch_threads():
            y = ops.scaled_matmul(as_ndarray(x), **self._views.arrays, **others)
        return as_tensor(y, x.dtype)

    def _on_device(self, x: Tensor, counts: Tensor | None) -> Tensor:
        self._views = _Views([], {})  # They would keep the host's copy alive.
        place, others = place_at(x.device), self._others(x, counts, array_of)
        for name, dtype in self.dtypes.items():
            bits = array_of(self.get_buffer(name))
            others[name] = oy.as_strided(bits, bits.shape, bits.strides, 0, dtype)
        y = ops.scaled_matmul(array_of(x), **others, device=place.name)
        return new_tensor(place, y, y.nbytes, y.shape, dense_strides(y.shape), x.dtype)

    def _others(
        self, x: Tensor, counts: Tensor | None, array: Callable[[Tensor], Any]
    ) -> dict[str, Any]:
        """The op's arguments, but for x and the buffers."""
        others = dict(self.attrs)
        if (bias := self.bias) is not None:
            others["bias"] = array(bias.to(x.dtype))
        if counts is not None:
            others |= {"group_list": array(counts), "group_list_type": 1}
        return others

    def extra_repr(self) -> str:
        codes, block = self.attrs["code_dtype"], self.attrs["block_size"]
        return f"{self.in_features}, {self.out_features}, codes={codes}, block_size={block}"


class ScaledExperts(nn.Module):  # type: ignore[misc]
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
