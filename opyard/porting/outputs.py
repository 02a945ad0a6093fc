"""A model's outputs on a device, beside those on the CPU."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..registry import Array

_SHOWN = 3


@dataclass(frozen=True)
class OutputComparison:
    """The first few values of one output on each side, and how far apart all its values are.

    `relative_error` is the norm of the difference over that of the CPU's output. Both errors are
    NaN if the two have different shapes.
    """

    name: str
    shape: tuple[int, ...]
    on_device: tuple[float, ...]
    on_cpu: tuple[float, ...]
    largest_error: float
    relative_error: float


def compare_outputs(
    on_device: Mapping[str, Array], on_cpu: Mapping[str, Array]
) -> list[OutputComparison]:
    return [_compared(name, x, on_cpu[name]) for name, x in on_device.items() if name in on_cpu]


@np.errstate(all="ignore")
def _compared(name: str, ours: Array, theirs: Array) -> OutputComparison:
    largest = relative = np.nan
    if ours.shape == theirs.shape:
        # An infinity or a NaN that both sides have is no error.
        agree = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        error = np.where(agree, 0, np.subtract(ours, theirs, dtype=np.float64))
        largest = float(np.abs(error).max(initial=0))
        scale = np.linalg.norm(theirs[np.isfinite(theirs)].astype(np.float64))
        relative = float(np.linalg.norm(error) / scale) if largest else 0.0
    first = [tuple(x.flat[:_SHOWN].tolist()) for x in (ours, theirs)]
    return OutputComparison(name, ours.shape, first[0], first[1], largest, relative)
