"""A step turns one tensor of the source into tensors of the result. The simplest is a copy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .. import Spec, ops
from .errors import CheckpointError, not_finite
from .formats import E4M3, E5M2, E8M0, FLOATS, INT8, UINT8
from .tensors import Array, DType, StoredTensor, tiles

_PARTS_OF_QUANTIZED = (
    *(".weight_packed", ".weight_scale", ".weight_global_scale", ".weight_zero_point"),
    *("_scale_inv", "_proj_blocks", "_proj_scales", ".qweight"),
)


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

    def __post_init__(self) -> None:
        name, dtype = self.source.name, self.source.dtype
        has_codes = dtype in (E4M3, E5M2, E8M0)
        has_codes |= dtype in (INT8, UINT8) and name.endswith(".weight")
        if has_codes or name.endswith(_PARTS_OF_QUANTIZED):
            raise CheckpointError(
                f"the tensor {name} is part of a quantized layer, but the layer's other tensors or "
                "the quantization_config that describes it are missing"
            )

    def outputs(self) -> dict[str, Spec]:
        return {self.source.name: Spec(self.source.shape, self.dtype)}

    def run(self, targets: Mapping[str, StoredTensor]) -> Iterator[Tally]:
        source, target = flat(self.source), flat(targets[self.source.name])
        for tile in tiles(source.shape):
            values = source.read(tile)
            result = values if values.dtype == self.dtype else ops.cast(values, dtype=self.dtype)
            if self.dtype in (*FLOATS, np.float64):
                finite_peak(result, source.name)
            target.write(tile, result)
            yield Tally(values.nbytes)
