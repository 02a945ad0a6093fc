"""What is known of a tensor without its values."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .dtypes import DType, as_dtype, dtype_name

Array: TypeAlias = np.ndarray[Any, Any]


class Shaped:
    """What follows from a shape and a dtype."""

    __slots__ = ()
    shape: tuple[int, ...]
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Spec(Shaped):
    """A tensor's shape and dtype."""

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, shape: Iterable[int], dtype: Any) -> None:
        sizes = tuple(map(operator.index, shape))
        if sizes and min(sizes) < 0:
            raise ValueError(f"shape {sizes} has a negative size")
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", as_dtype(dtype))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and (self.shape, self.dtype) == (other.shape, other.dtype)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {dtype_name(self.dtype)!r})"

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}{list(self.shape)}"


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Layout(Spec):
    """A Spec with strides in bytes, which are C-contiguous unless given."""

    strides: tuple[int, ...]

    def __init__(self, shape: Iterable[int], dtype: Any, strides: Iterable[int] | None = None):
        super().__init__(shape, dtype)
        object.__setattr__(self, "strides", tuple(self._dense() if strides is None else strides))

    def _dense(self) -> list[int]:
        return [self.dtype.itemsize * math.prod(self.shape[k + 1 :]) for k in range(self.ndim)]

    @property
    def contiguous(self) -> bool:
        """Whether the elements lie side by side in C order."""
        axes = zip(self.shape, self.strides, self._dense(), strict=True)
        return self.size == 0 or all(size == 1 or actual == dense for size, actual, dense in axes)


def layout_of(tensor: Any) -> Layout:
    """The Layout of an ndarray, or of anything else that has a shape and a dtype."""
    return Layout(tensor.shape, tensor.dtype, getattr(tensor, "strides", None))
