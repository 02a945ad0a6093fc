"""`scaled_matmul` in primitive ops. Unlike a kernel, this holds the weights decoded."""

from __future__ import annotations

from typing import Any

from ...registry import DType, Tensor, as_strided, register_decomposition
from ..dtype_groups import INT64
from ..elementwise.conversion import in_dtype
from ..elementwise.table import (
    add,
    bitwise_and,
    bitwise_xor,
    floor_divide,
    less_equal,
    multiply,
    subtract,
)
from ..formats import FLOAT32, INT4, UINT4, UINT8
from ..indexing import gather
from ..layout import Shape, block_scale_shape
from ..movement import assign, concat
from ..movement.filling import arange
from ..products import matmul
from ..reductions import cumsum, reduce_sum
from . import scaled_matmul
from .codes import codes_per_byte, scale_dtype, unsigned_offset, x_block


@register_decomposition(scaled_matmul)
def _scaled_matmul_in_steps(
    x: Tensor,
    w: Tensor,
    w_scale: Tensor,
    tensor_scale: Tensor | None,
    zero_point: Tensor | None,
    bias: Tensor | None,
    x_scale: Tensor | None,
    group_list: Tensor | None,
    *,
    block_size: tuple[int, int],
    code_dtype: DType,
    group_list_type: int,
    dtype: DType,
    **_: Any,
) -> Tensor:
    left = in_dtype(x, FLOAT32)
    if x_scale is not None:
        steps = _scale_values(x_scale.reshape((1,)) if x_scale.size == 1 else x_scale)
        size = x_block(x, x_scale, block_size[1])
        left = multiply(left, _repeated(steps, -1, size, x.shape[-1]))
    shape = (*w.shape[:-1], x.shape[-1])
    weights = _code_values(w, code_dtype, shape)
    if zero_point is not None:
        weights = subtract(weights, _spread(_values(zero_point), shape, block_size))
    weights = multiply(weights, _spread(_scale_values(w_scale), shape, block_size))
    # With groups, every row meets every expert, and then keeps the result of its own.
    result = matmul(left, weights, transpose_y=True)
    if tensor_scale is not None:
        each = (tensor_scale.size, 1, 1) if w.ndim == 3 else ()
        result = multiply(result, tensor_scale.reshape(each))
    if bias is not None:
        each = (shape[0], 1, shape[1]) if w.ndim == 3 else bias.shape
        result = add(result, in_dtype(bias, FLOAT32).reshape(each))
    if group_list is not None:
        result = _of_own_group(result, in_dtype(group_list, INT64), group_list_type)
    return in_dtype(result, dtype)


def _of_own_group(results: Tensor, group_list: Tensor, group_list_type: int) -> Tensor:
    groups, rows, outputs = results.shape
    ends = cumsum(group_list) if group_list_type == 1 else group_list
    row_numbers = arange(count=rows)
    group = reduce_sum(less_equal(ends.reshape((groups, 1)), row_numbers), axis=0)
    index = add(multiply(group, rows), row_numbers)
    return gather(results.reshape((groups * rows, outputs)), index)


def _viewed(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else as_strided(x, x.shape, x.strides, 0, dtype)


def _values(codes: Tensor) -> Tensor:
    """Codes in float32. `cast` takes no 4-bit integers, so those are read from their bytes."""
    if codes.dtype not in (INT4, UINT4):
        return in_dtype(codes, FLOAT32)
    nibbles = bitwise_and(_viewed(codes, UINT8), 15)
    if codes.dtype == UINT4:
        return in_dtype(nibbles, FLOAT32)
    return subtract(in_dtype(bitwise_xor(nibbles, 8), FLOAT32), 8)


def _scale_values(stored: Tensor) -> Tensor:
    return _values(_viewed(stored, scale_dtype(stored.dtype)))


def _code_values(w: Tensor, codes: DType, shape: Shape) -> Tensor:
    if w.dtype == codes:
        return _values(w)
    dtype, offset = unsigned_offset(w.dtype, codes)
    size = w.size * w.dtype.itemsize
    bits = as_strided(assign(w), (size, 1), (1, 1), 0, UINT8)
    if codes_per_byte(w.dtype, codes) == 2:
        bits = concat([bitwise_and(bits, 15), floor_divide(bits, 16)], axis=1)
    values = _values(_viewed(bits, dtype)).reshape(shape)
    return subtract(values, offset) if offset else values


def _spread(blocks: Tensor, shape: Shape, block_size: tuple[int, int]) -> Tensor:
    """One number for each block, or a single one, in a shape that broadcasts to the weights."""
    if blocks.size == 1:
        return blocks.reshape(())
    blocks = blocks.reshape(block_scale_shape(shape, *block_size))
    rows = _repeated(blocks, -2, block_size[0], shape[-2])
    return _repeated(rows, -1, block_size[1], shape[-1])


def _repeated(blocks: Tensor, axis: int, size: int, length: int) -> Tensor:
    if blocks.shape[axis] in (1, length):
        return blocks
    return gather(blocks, floor_divide(arange(count=length), size), axis=axis)
