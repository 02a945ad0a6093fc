"""Functions of PyTorch's that go wrong on a device written in Python, and their repairs."""

from typing import Any

import torch

from ..memory.tensors import on_device
from ..private import format_values_with
from . import device_module


def install() -> None:
    # Printing would otherwise compute with the very kernels that it is used to examine.
    format_values_with(lambda x: x.cpu() if _is_plain(x) else x)
    # With the slot taken, this device is the accelerator, and other libraries call these.
    torch.accelerator.synchronize = device_module.synchronize
    torch.accelerator.empty_cache = device_module.empty_cache
    legacy_new = torch.Tensor.new

    def new(self: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        """PyTorch's own puts the result on the current index, which is always 0."""
        result = legacy_new(self, *args, **kwargs)
        return result.to(self.device) if _is_plain(self) and "device" not in kwargs else result

    torch.Tensor.new = new


def _is_plain(x: torch.Tensor) -> bool:
    return on_device(x) and type(x) in (torch.Tensor, torch.nn.Parameter)
