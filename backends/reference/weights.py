"""The search for scales, and packing."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.formats import BLOCK_INPUTS, E8M0, FLOAT32, UINT8, bits_dtype, largest
from ...ops.weights.nibbles import NIBBLES
from ...ops.weights.search import LEAST_SCALES, PARTIAL_SUMS, scale_code_range
from ...registry import Array, DType
from . import conversion
from .conversion import decode, encode
from .declaration import kernel

# Blocks are searched about this many elements at a time, which keeps the temporaries small.
_PIECE = 1 << 16


def _first_scales(wanted: Array, scale_dtype: DType) -> Array:
    """The code of the least scale that is not below `wanted`, as far as the dtype reaches."""
    wanted = np.clip(wanted, LEAST_SCALES[scale_dtype], largest(scale_dtype))
    if scale_dtype == E8M0:
        near = wanted.view(np.int32) >> 23
    else:
        near = encode(wanted, scale_dtype).view(bits_dtype(scale_dtype)).astype(np.int32)
    return np.asarray(near + (decode(_scales(near, scale_dtype)) < wanted))


def _scales(codes: Array, scale_dtype: DType) -> Array:
    return codes.astype(bits_dtype(scale_dtype)).view(scale_dtype)


def _raised(values: Array, power: int) -> Array:
    square = values * values
    return square if power == 2 else square * (np.abs(values) if power == 3 else square)


def _sum_of_errors(blocks: Array, step: Array, dst_type: DType, power: int) -> Array:
    """Each block's errors in units of its step, raised to the power and added in the op's order."""
    scaled = blocks * (1 / step)[:, None, None]
    terms = _raised(scaled - decode(encode(scaled, dst_type)), power)
    sums = np.add.accumulate(terms, axis=1)[:, -1]
    while sums.shape[1] > 1:
        sums = sums[:, 0::2] + sums[:, 1::2]
    return np.asarray(sums[:, 0])


def _search(
    blocks: Array,
    tensor_scale: Array,
    dst_type: DType,
    scale_dtype: DType,
    offsets: tuple[int, ...],
    power: int,
    dst_type_max: float,
) -> tuple[Array, Array]:
    """The scale and the error of blocks of shape [blocks, terms, PARTIAL_SUMS]."""

    def step_of(scale: Array) -> Array:
        return np.asarray(np.minimum(decode(scale) * tensor_scale, largest(FLOAT32)))

    finite = np.asarray(np.isfinite(blocks).all(axis=(1, 2)))
    blocks = np.where(finite[:, None, None], blocks, 0)
    peak = np.abs(blocks).max(axis=(1, 2))
    first = _first_scales(peak / dst_type_max / tensor_scale, scale_dtype)
    candidates = [np.clip(first + offset, *scale_code_range(scale_dtype)) for offset in offsets]
    best, least = candidates[0], np.full_like(peak, np.inf)
    for codes in candidates:
        scale = _scales(codes, scale_dtype)
        unit = _raised(decode(scale) / decode(_scales(first, scale_dtype)), power)
        cost = _sum_of_errors(blocks, step_of(scale), dst_type, power) * unit
        best, least = np.where(cost < least, codes, best), np.where(cost < least, cost, least)
    scale = _scales(best, scale_dtype)
    step = step_of(scale)
    error = _sum_of_errors(blocks, step, dst_type, 2) * np.square(step, dtype=np.float64)
    scale[~finite], error[~finite] = np.nan, np.nan
    return scale, error


@kernel(ops.search_scales, BLOCK_INPUTS)
def search_scales(
    x: Array,
    tensor_scale: Array | None,
    *,
    dst_type: DType,
    block_size: tuple[int, int],
    scale_dtype: DType,
    offsets: tuple[int, ...],
    power: int,
    dst_type_max: float,
) -> tuple[Array, Array]:
    rows, columns = block_size
    shape = x.shape[0] // rows, x.shape[1] // columns
    blocks = x.reshape(shape[0], rows, shape[1], columns).swapaxes(1, 2).reshape(-1, rows, columns)
    factor = np.ones((), FLOAT32) if tensor_scale is None else tensor_scale.reshape(())
    scale, error = np.empty(len(blocks), scale_dtype), np.empty(len(blocks))
    count = max(_PIECE // (rows * columns), 1)
    for start in range(0, len(blocks), count):
        piece = slice(start, start + count)
        padded = np.pad(decode(blocks[piece]), [(0, 0), (0, 0), (0, -columns % PARTIAL_SUMS)])
        terms = padded.reshape(len(padded), -1, PARTIAL_SUMS)
        scale[piece], error[piece] = _search(
            terms, factor, dst_type, scale_dtype, offsets, power, dst_type_max
        )
    return scale.reshape(shape), error.reshape(shape)


@kernel(ops.pack_nibbles, NIBBLES)
def pack_nibbles(x: Array) -> Array:
    return conversion.pack_nibbles(x.view(UINT8) & 0xF)


@kernel(ops.unpack_nibbles, (UINT8,))
def unpack_nibbles(x: Array, *, dtype: DType) -> Array:
    return conversion.unpack_nibbles(x, dtype)
