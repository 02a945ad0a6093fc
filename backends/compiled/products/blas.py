"""Products by NumPy's BLAS."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ....registry import Array, Layout
from ..codegen.launch import Run
from ..nests import add_into
from .matrices import matrix_strides


def suits_blas(matrix: Layout) -> bool:
    """Whether BLAS can read the matrix where it lies, transposed or not."""
    (rows, columns), (down, across) = matrix.shape[-2:], matrix_strides(matrix)
    size = matrix.dtype.itemsize
    if across == size and (rows == 1 or down >= columns * size):
        return down % size == 0
    return down == size and across >= rows * size and across % size == 0


def blas_product(layouts: Sequence[Layout]) -> Run:
    """The layouts are those of the left side, the right side, any bias, and the result."""
    left, right, *bias, result = layouts
    add_bias = add_into(bias[0], result) if bias else None

    def run(x: Array, y: Array, *others: Array) -> None:
        with np.errstate(all="ignore"):
            np.matmul(_seen_as(x, left), _seen_as(y, right), out=_seen_as(others[-1], result))
        if add_bias:
            add_bias(*others)

    return run


def _seen_as(array: Array, layout: Layout) -> Array:
    """A view. The constructor is ten times as quick as `as_strided`, but takes no gaps."""
    if array.flags.forc:
        return np.ndarray(layout.shape, layout.dtype, array, 0, layout.strides)
    return as_strided(array, layout.shape, layout.strides)
