"""One step of a model on one device, on a copy, so that the model itself stays as it is."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Parameter

from opyard.registry import Array

from ..private import tree_map
from .modules import name_modules


@dataclass(frozen=True)
class Step:
    """A model, its inputs, and what to do with them. See `probe` for the fields."""

    model: Module
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    train: bool
    forward: Callable[..., Any]
    loss: Callable[[Any], Tensor]

    def to(self, device: torch.device) -> "Step":
        """The step with copies of the model and the inputs on a device."""
        args, kwargs = tree_map(lambda x: _moved(x, device), (self.args, dict(self.kwargs)))
        model = _copy_on(self.model, device)
        # The `train` method of a transformers model may go and download kernels for the new mode.
        for module in model.modules():
            module.training = self.train
        return Step(model, args, kwargs, self.train, self.forward, self.loss)

    def run(self) -> dict[str, Tensor]:
        """The outputs by name. Every device gets the same random numbers."""
        name_modules(self.model)
        with torch.random.fork_rng(devices=[]), torch.set_grad_enabled(self.train):
            torch.default_generator.manual_seed(0)
            outputs = self.forward(self.model, *self.args, **self.kwargs)
            tensors = dict(_named_tensors(outputs, ""))
            if self.train:
                tensors["loss"] = self.loss(outputs)
                tensors["loss"].backward()
                trained = [x for x in self.model.parameters() if x.grad is not None]
                torch.optim.AdamW(trained, fused=True).step()
        return tensors

    def results(self, outputs: Mapping[str, Tensor]) -> dict[str, Array]:
        """The outputs of `run` on the host, with the norm of each parameter's gradient."""
        results = {name: _as_array(x) for name, x in outputs.items()}
        if self.train:
            gradients = [x.grad for x in self.model.parameters() if x.grad is not None]
            results["gradient norms"] = np.array([np.linalg.norm(_as_array(x)) for x in gradients])
        return results


def default_loss(outputs: Any) -> Tensor:
    """The model's own loss, else the cross-entropy of its logits, else a mean square."""
    tensors = {name: x for name, x in _named_tensors(outputs, "") if x.requires_grad}
    if not tensors:
        raise ValueError("no output of the model has a gradient, so it can't be trained")
    if "loss" in tensors:
        return tensors["loss"].mean()
    if "logits" not in tensors:
        return next(iter(tensors.values())).float().square().mean()
    logits = tensors["logits"].float().reshape(-1, tensors["logits"].shape[-1])
    if logits.shape[1] == 1:
        return logits.square().mean()
    labels = torch.randint(logits.shape[1], logits.shape[:1])
    return torch.nn.functional.cross_entropy(logits, labels.to(logits.device))


def _copy_on(model: Module, device: torch.device) -> Module:
    """Each weight is copied once, straight to the device, and tied weights stay tied."""
    copies: dict[int, Any] = {id(x): _moved(x, device) for x in model.buffers()}
    for x in model.parameters():
        copies[id(x)] = Parameter(x.detach().to(device, copy=True), x.requires_grad)
    for module in model.modules():
        # PyTorch can't copy a computed tensor, such as the one that weight_norm keeps.
        computed = [x for x in vars(module).values() if isinstance(x, Tensor) and not x.is_leaf]
        copies.update((id(x), _moved(x, device)) for x in computed)
    return copy.deepcopy(model, copies)


def _moved(value: Any, device: torch.device) -> Any:
    return value.detach().to(device, copy=True) if isinstance(value, Tensor) else value


def _named_tensors(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name or "output", value
    elif isinstance(value, Mapping):
        for key, each in value.items():
            yield from _named_tensors(each, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from _named_tensors(each, f"{name or 'output'}[{index}]")


def _as_array(x: Tensor) -> Array:
    """Real numbers that NumPy can compute with."""
    x = x.detach().cpu()
    x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
    array: Array = (x.float() if x.dtype.itemsize < 4 else x).numpy()
    return array
