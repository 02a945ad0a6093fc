"""What is known of a tensor without its values."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from .dtypes import DType, as_dtype, dtype_name

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]


class Shaped:
    """What follows from a shape and a dtype."""

    __slots__ = ()
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Spec(Shaped):
    """A tensor's shape and dtype."""

    shape: Shape
    dtype: DType

    def __init__(self, shape: Iterable[int], dtype: Any) -> None:
        sizes = tuple(map(operator.index, shape))
        for size in sizes:
            if size < 0:
                raise ValueError(f"shape {sizes} has a negative size")
        # Planning makes many of these, and this is the quickest way to fill a frozen record.
        fields = self.__dict__
        fields["shape"] = sizes
        fields["dtype"] = as_dtype(dtype)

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
    """A Spec with strides in bytes, which are C-contiguous unless given.

    `contiguous` says whether the elements lie side by side in C order.
    """

    strides: Shape
    contiguous: bool

    def __init__(self, shape: Iterable[int], dtype: Any, strides: Iterable[int] | None = None):
        Spec.__init__(self, shape, dtype)
        dense = _dense_strides(self.shape, self.dtype.itemsize)
        actual = dense if strides is None else tuple(strides)
        fields = self.__dict__
        fields["strides"] = actual
        fields["contiguous"] = actual == dense or _step_alike(self.shape, actual, dense)


def _dense_strides(shape: Shape, itemsize: int) -> Shape:
    strides: Shape = ()
    for size in shape[::-1]:
        strides = (itemsize, *strides)
        itemsize *= size
    return strides


def _step_alike(shape: Shape, strides: Shape, others: Shape) -> bool:
    """Whether two sets of strides reach the same elements. An axis of one is never stepped on."""
    for size, stride, other in zip(shape, strides, others, strict=True):
        if size != 1 and stride != other:
            return 0 in shape
    return True


def layout_of(tensor: Any) -> Layout:
    """The Layout of an ndarray, or of anything else that has a shape and a dtype."""
    return shared_layout(tensor.shape, tensor.dtype, getattr(tensor, "strides", None))


# The calls that follow one another in a model mostly have the same few layouts.
shared_layout = lru_cache(maxsize=256)(Layout)
