"""What a conversion did."""

import math
from dataclasses import dataclass
from pathlib import Path

from .steps import Tally


@dataclass(frozen=True)
class Report:
    """The result of `convert`.

    An error is the root mean square of the change in the weights, relative to that of the weights.

    Attributes:
        output: The new folder.
        format: The format that was written.
        group_size: The size of a group or the side of a block, if the format has one.
        bytes_before: The size of the source's tensors.
        bytes_after: The size of the result's tensors.
        error: The error of all quantized layers together. It is None for the way back.
        layers: The error of each quantized layer, the worst first.
        skipped: The reason for each matrix that was left as it is.
        notes: What to know before loading the result.
    """

    output: Path
    format: str
    group_size: int | None
    bytes_before: int
    bytes_after: int
    error: float | None
    layers: dict[str, float]
    skipped: dict[str, str]
    notes: list[str]


def relative_error(tally: Tally) -> float:
    return math.sqrt(tally.squared_error / tally.squared_weights) if tally.squared_weights else 0.0
