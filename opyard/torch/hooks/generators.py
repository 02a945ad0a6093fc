"""`torch.Generator(device)`, which Python can't supply for an outside device."""

from typing import Any

import torch

from ..memory.places import DEVICE_TYPE


def install() -> None:
    """Make it give a CPU generator, since that is where the device's random numbers are drawn."""
    original = torch.Generator

    class LikeOriginal(type(original)):  # type: ignore[misc]
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, original)

    class Generator(original, metaclass=LikeOriginal):  # type: ignore[misc, valid-type]
        __doc__ = original.__doc__

        def __new__(cls, device: Any = "cpu") -> Any:
            is_ours = torch.device(device).type == DEVICE_TYPE
            return original.__new__(
                original if cls is Generator else cls, "cpu" if is_ours else device
            )

    torch.Generator = Generator
