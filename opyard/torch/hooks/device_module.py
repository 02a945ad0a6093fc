"""The module `torch.opyard`, which PyTorch consults as it does `torch.cuda`.

Random numbers come from the CPU's generator, so the device has no state of its own to seed or save.
"""

from contextlib import nullcontext
from typing import Any

import torch

import opyard as oy

from ..memory.places import DEVICE_TYPE, Place, place_at, places
from ..private import introduce_to_inductor


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return len(places)


def current_device() -> int:
    """A device without an index always means the first."""
    return 0


def device(_: Any) -> nullcontext[None]:
    return nullcontext()


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Wait for the work that is queued on a device, by default on every one."""
    if isinstance(device, int):
        device = torch.device(DEVICE_TYPE, device)
    for place in filter(_exists, places) if device is None else [place_at(torch.device(device))]:
        oy.synchronize(place.name)


def _exists(place: Place) -> bool:
    """A device keeps its index after its back end has been withdrawn."""
    try:
        oy.as_device(place.name)
    except oy.DeviceError:
        return False
    return True


def empty_cache() -> None:
    oy.release_memory()


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def get_rng_state(device: Any = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(state: torch.Tensor, device: Any = None) -> None:
    torch.set_rng_state(state)


def manual_seed_all(seed: int) -> None:
    """`torch.manual_seed` calls this after it has seeded the CPU's generator."""


def __getattr__(name: str) -> Any:
    """Inductor looks for a code generator here. This makes it say so when it has found none."""
    if name == "Scheduling":
        introduce_to_inductor(DEVICE_TYPE)
    raise AttributeError(f"module 'torch.{DEVICE_TYPE}' has no attribute {name!r}")


def _is_in_bad_fork() -> bool:
    return False
