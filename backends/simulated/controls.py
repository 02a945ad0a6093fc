"""Ways for a test to make a simulated device harsher."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...registry import DeviceError, as_device
from .faults import Fault, poison


@contextmanager
def inject_fault(
    device: Any, *, allocation: int | None = None, launch: int | None = None
) -> Iterator[Fault]:
    """Fail the nth allocation or the nth launch of a block on a simulated device, counting from 1.

    An allocation raises OutOfMemoryError at once, and a launch raises LaunchError at the next
    wait. The block gets a record whose `fired` says whether the program got that far.
    """
    from .runtime import Simulator  # kept out of `import opyard`

    target = as_device(device)
    if not isinstance(runtime := target.runtime, Simulator):
        raise DeviceError(f"inject_fault needs a simulated device, and {target} is not one")
    if (allocation is None) == (launch is None):
        raise TypeError("inject_fault takes either allocation=n or launch=n")
    if launch is None:
        fault = Fault("allocation", whole_number("allocation", allocation, 1))
    else:
        fault = Fault("launch", whole_number("launch", launch, 1))
    state = runtime.devices[target.index]
    with state.lock:
        state.faults.append(fault)
    try:
        yield fault
    finally:
        with state.lock:
            state.faults.remove(fault)


@contextmanager
def use_poison(byte: int) -> Iterator[None]:
    """Fill the buffers and outputs of a block with this byte, in place of 0xFF."""
    token = poison.set(whole_number("byte", byte, 0, 0xFF))
    try:
        yield
    finally:
        poison.reset(token)


def whole_number(name: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {value}")
    return int(value)
