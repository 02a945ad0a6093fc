"""Views for decompositions. They work on ndarrays, DeviceArrays and placeholders alike."""

import math

from ..registry import Tensor, as_strided
from .layout import Shape, with_length


def dense_strides(shape: Shape) -> Shape:
    """The strides, in elements, of a C-contiguous tensor."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def narrow(x: Tensor, axis: int, start: int, length: int) -> Tensor:
    """A view of `length` elements along one axis, from `start` on."""
    return as_strided(x, with_length(x.shape, axis, length), x.strides, start * x.strides[axis])
