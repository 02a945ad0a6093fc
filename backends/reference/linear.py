"""Linear quantization in Paddle's convention."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...ops.formats import FLOATS, FP8_GRIDS, INTEGER_FORMATS, LINEAR_CODES, largest, working_dtype
from ...registry import Array, DType
from .conversion import clamp, decode, encode, zero_nans
from .declaration import kernel
from .dequantize import dequantize
from .pieces import largest_magnitude, map_pieces, per_channel


def _round_half_away(values: Array) -> Array:
    # Adding 0.5 and truncating would round 0.49999997 up.
    whole = np.trunc(values)
    return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)


def _round_scaled(x: Array, scale: Array, qmax: int, round_type: int) -> Array:
    multiplier = qmax * (1 / np.where(scale <= 1e-30, scale + 1e-6, scale))
    if qmax in FP8_GRIDS:
        return decode(encode(multiplier * x, FP8_GRIDS[qmax]), x.dtype)
    if round_type == 1:
        return _round_half_away(multiplier * clamp(x, -scale, scale))
    return np.rint(multiplier * x)


@kernel(ops.quantize_linear, FLOATS)
def quantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None,
    *,
    quant_axis: int | None,
    bit_length: int | None,  # qmin and qmax already express it.
    qmin: int,
    qmax: int,
    round_type: int,
    only_observer: bool,
    dtype: DType,
) -> Array:
    if only_observer:
        return x.copy()
    working = working_dtype(x.dtype)

    def quantize(x: Array, scale: Array, zero_point: Array | None) -> Array:
        codes = _round_scaled(decode(x, working), np.abs(decode(scale, working)), qmax, round_type)
        if dtype in INTEGER_FORMATS:
            codes = zero_nans(codes)
        if zero_point is not None:
            codes = codes + decode(zero_point, working)
        return encode(clamp(codes, qmin, qmax), dtype)

    return map_pieces(quantize, dtype, x, *_per_channel(scale, zero_point, quant_axis, x.ndim))


@kernel(ops.dequantize_linear, LINEAR_CODES)
def dequantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None,
    *,
    quant_axis: int | None,
    bit_length: int | None,  # Of the range, only qmax enters the formula.
    qmin: int,
    qmax: int,
    only_observer: bool,
    dtype: DType,
) -> Array:
    if only_observer:
        return x.copy()
    scale, zero_point = _per_channel(scale, zero_point, quant_axis, x.ndim)
    return dequantize(x, scale, dtype, zero_point=zero_point, divisor=qmax)


def _per_channel(
    scale: Array, zero_point: Array | None, axis: int | None, ndim: int
) -> tuple[Array, Array | None]:
    zero_point = None if zero_point is None else per_channel(zero_point, axis, ndim)
    return per_channel(scale, axis, ndim), zero_point


@kernel(ops.quantize_linear_train, FLOATS)
def quantize_linear_train(
    x: Array,
    accum: Array | None,
    state: Array | None,
    *,
    quant_axis: int | None,
    moving_rate: float,
    bit_length: int | None,
    qmin: int,
    qmax: int,
    round_type: int,
    only_observer: bool,
    dtype: DType,
) -> tuple[Array, Array, Array, Array]:
    working = working_dtype(x.dtype)

    def decayed(statistic: Array | None) -> Any:
        if statistic is None:
            return np.zeros(1, working)
        return moving_rate * decode(statistic, working).reshape(-1)

    other_axes = tuple(axis for axis in range(x.ndim) if axis != quant_axis)
    peak = decode(largest_magnitude(x, other_axes), working).reshape(-1)
    new_accum = np.where(np.isinf(peak), peak, np.minimum(decayed(accum) + peak, largest(working)))
    new_state = decayed(state) + 1
    scale = new_accum / new_state
    y = quantize_linear(
        x,
        scale,
        None,
        quant_axis=quant_axis,
        bit_length=bit_length,
        qmin=qmin,
        qmax=qmax,
        round_type=round_type,
        only_observer=only_observer,
        dtype=dtype,
    )
    return y, scale, new_accum, new_state
