"""A step turns one tensor of the source into tensors of the result. The simplest is a copy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .. import Spec, ops
from .errors import CheckpointError, not_finite
from .formats import FLOATS
from .tensors import Array, DType, StoredTensor, tiles


class Tally(NamedTuple):
    """The bytes that were read, and the sums of squares of quantized weights and their errors."""

    nbytes: int = 0
    squared_weights: float = 0.0
    squared_error: float = 0.0

    def plus(self, other: "Tally") -> "Tally":
        return Tally._make(mine + theirs for mine, theirs in zip(self, other, strict=True))


class Step(Protocol):
    """A frozen record, which can be sent to another process."""

    @property
    def source(self) -> StoredTensor:
        """The main tensor that is read. The outputs go into a file of the same name as its own."""

    def outputs(self) -> dict[str, Spec]:
        """The tensors that `run` writes."""

    def run(self, targets: Mapping[str, StoredTensor]) -> Iterator[Tally]:
        """Write the outputs, and yield after each tile."""


def finite_peak(values: Array, name: str) -> float:
    """The largest magnitude. NaN or infinity is an error that names the tensor."""
    peak = float(ops.abs_max(values))
    if not np.isfinite(peak):
        raise not_finite(name)
    return peak


def flat(tensor: StoredTensor) -> StoredTensor:
    return tensor.viewed((1, tensor.size))


@dataclass(frozen=True, slots=True)
class Copy:
    """Copy a tensor that is not quantized. Floats may be rounded to another dtype."""

    source: StoredTensor
    dtype: DType

    def outputs(self) -> dict[str, Spec]:
        return {self.source.name: Spec(self.source.shape, self.dtype)}

    def run(self, targets: Mapping[str, StoredTensor]) -> Iterator[Tally]:
        source, target = flat(self.source), flat(targets[self.source.name])
        for tile in tiles(source.shape):
            values = source.read(tile)
            if self.dtype in (*FLOATS, np.float64):
                finite_peak(values, source.name)
            result = values if values.dtype == self.dtype else ops.cast(values, dtype=self.dtype)
            if result is not values and np.isinf(float(ops.abs_max(result))):
                raise CheckpointError(f"the tensor {source.name} is too large for {self.dtype}")
            target.write(tile, result)
            yield Tally(values.nbytes)
