"""Taking PyTorch's one slot for an outside device, which can't be undone."""

import threading
from typing import Any

import torch

import opyard as oy

from .calls.registration import register_kernels
from .hooks import autocast, backward, device_module, generators, hub_kernels, methods, storages
from .hooks.guard import make_guard
from .memory.places import DEVICE_TYPE
from .private import AUTOGRAD_KEY, DEVICE_KEY, slot_owner, take_slot

# A registration lasts as long as its library.
_installed: list[Any] = []
_lock = threading.Lock()


def activate() -> None:
    with _lock:
        if not _installed:
            _install()


def _install() -> None:
    if owner := slot_owner():
        raise oy.DeviceError(
            f"PyTorch has one slot for an outside device, and {owner!r} has taken it. Use "
            "opyard.torch in a process that doesn't load that extension. If it loads by itself, "
            "set TORCH_DEVICE_BACKEND_AUTOLOAD=0."
        )
    aten, every_op = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    take_slot(DEVICE_TYPE, device_module, make_guard())
    _installed.extend([aten, every_op])
    register_kernels(aten, every_op)
    autocast.install(aten, every_op)
    backward.install()
    generators.install()
    hub_kernels.install()
    methods.install()
    storages.install()
    for key in (DEVICE_KEY, AUTOGRAD_KEY):
        aten.impl("_has_compatible_shallow_copy_type", _can_swap_data, key)
    # With any accelerator present, DataLoader pins its batches. Ordinary memory serves as well.
    aten.impl("_pin_memory", lambda x, device=None: x.clone(), "CPU")


def _can_swap_data(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Lets `Module.to` keep each Parameter object, without which tied weights would part."""
    return all(x.device.type in ("cpu", DEVICE_TYPE) and x.layout == torch.strided for x in (a, b))
