"""Chooses how a product is computed."""

import numpy as np

from ....ops.formats import FLOAT32, FLOAT64
from ....registry import Layout
from ..codegen.cpu import CPU
from ..codegen.launch import Run
from ..nests import copy_into, do_nothing
from .blas import blas_product, suits_blas
from .blocked import blocked_product
from .dots import row_product
from .matrices import matrix_strides
from .packing import LANES

# Below this many rows or columns our loop is as quick as BLAS, and it spares the ops that follow:
# BLAS's threads spin long after a call, which halves the speed of ours on the same cores.
_BLAS_SIDE = 1024 if CPU.has_avx512 else 257
# Without AVX-512, BLAS is also the quicker for untransposed weights, from this many terms on.
_BLAS_TERMS = 1 << 22


def product(left: Layout, right: Layout, bias: Layout | None, result: Layout) -> Run:
    """A function of the arrays that are given, which stores `left @ right + bias` in the last.

    All have two axes or more, and broadcast to the result's leading axes. The result's columns are
    adjacent. Only the address of an array is used, and the layouts say what lies there.
    """
    layouts = [left, right, result] if bias is None else [left, right, bias, result]
    (rows, columns), depth = result.shape[-2:], left.shape[-1]
    if not result.size:
        return do_nothing
    if not depth:
        return _without_terms(bias, result)
    size = result.dtype.itemsize
    right_by_columns = matrix_strides(right)[0] == size
    if result.dtype == FLOAT64:
        return blas_product(layouts)
    if rows == 1 and right_by_columns and matrix_strides(left)[1] == size:
        return row_product(layouts)
    is_quicker = rows == 1 or (not CPU.has_avx512 and result.size * depth >= _BLAS_TERMS)
    by_rows = result.dtype == FLOAT32 and not right_by_columns
    if (is_for_blas(result) or (by_rows and is_quicker)) and suits_blas(left) and suits_blas(right):
        return blas_product(layouts)
    # The side that is broadcast is read in place, so it should be the large one.
    swapped = (right_by_columns and rows < columns) or columns < LANES <= rows
    return blocked_product(layouts, swapped=swapped)


def is_for_blas(result: Layout) -> bool:
    is_large = min(result.shape[-2:]) >= _BLAS_SIDE
    return result.dtype == FLOAT64 or (result.dtype == FLOAT32 and is_large)


def _without_terms(bias: Layout | None, result: Layout) -> Run:
    fill = copy_into(bias or Layout((), result.dtype), result)
    zero = np.zeros((), result.dtype)
    return lambda *arrays: fill(zero if bias is None else arrays[2], arrays[-1])
