"""Between opyard's devices and PyTorch's."""

import torch

import opyard as oy

from .activation import activate
from .memory.places import place_at, place_for


def device(name: str | oy.Device | None = None) -> torch.device:
    """The PyTorch device for an opyard device, by default the current one.

    It is `opyard:N`, where N counts the devices in the order that they were first asked for. The
    first call takes PyTorch's one slot for an outside device.
    """
    chosen = oy.current_device() if name is None else oy.as_device(name)
    activate()
    return place_for(chosen).torch_device


def opyard_device(device: torch.device | str) -> oy.Device:
    """The opyard device behind a PyTorch device such as `opyard:1`."""
    return oy.as_device(place_at(torch.device(device)).name)
