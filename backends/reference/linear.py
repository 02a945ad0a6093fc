"""Linear quantization in Paddle's convention."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.formats import (
    FLOATS,
    FP8_GRIDS,
    INTEGER_FORMATS,
    LINEAR_CODES,
    LINEAR_TINY_SCALE,
    LINEAR_ZERO_SCALE,
    SCALE_SHIFT,
    largest,
    working_dtype,
)
from ...registry import Array, DType
from .conversion import clamp, decode, decode_with_scale, encode, zero_nans
from .declaration import kernel
from .dequantize import dequantize
from .pieces import largest_magnitude, map_pieces, per_channel


def _round_half_away(values: Array) -> Array:
    # Adding 0.5 and truncating would round 0.49999997 up.
    whole = np.trunc(values)
    return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)


def _round_scaled(x: Array, scale: Array, qmax: int, round_type: int) -> Array:
    """The codes before the zero point is added and the range is applied."""
    shift = np.where((scale > 0) & (scale <= LINEAR_TINY_SCALE), SCALE_SHIFT, 1).astype(x.dtype)
    x, scale = x * shift, scale * shift
    multiplier = qmax * (1 / np.where(scale == 0, LINEAR_ZERO_SCALE, scale))
    if qmax in FP8_GRIDS:
        return decode(encode(multiplier * x, FP8_GRIDS[qmax]), x.dtype)
    if round_type == 1:
        return _round_half_away(multiplier * clamp(x, -scale, scale))
    return np.asarray(np.rint(multiplier * x))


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
        codes = _round_scaled(*decode_with_scale(x, scale), qmax, round_type)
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


def _moving_average(
    peak: Array, accum: Array, new_state: Array, moving_rate: float
) -> tuple[Array, Array]:
    """The scale and the new `accum`, which are both finite wherever the peak is."""
    most, decayed = largest(peak.dtype), moving_rate * accum
    total = decayed + peak
    average = np.where(np.isinf(total), (decayed / 2 + peak / 2) / new_state * 2, total / new_state)
    # A saturated accum is less than the true sum. Such a step must still not clip its input.
    average = np.where(accum == most, np.maximum(average, peak), average)
    is_finite = np.isfinite(peak)
    return (
        np.where(is_finite, np.minimum(average, most), peak),
        np.where(is_finite, np.minimum(total, most), peak),
    )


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

    def read(statistic: Array | None) -> Array:
        return np.zeros(1, working) if statistic is None else decode(statistic, working).reshape(-1)

    other_axes = tuple(axis for axis in range(x.ndim) if axis != quant_axis)
    peak = decode(largest_magnitude(x, other_axes), working).reshape(-1)
    new_state = moving_rate * read(state) + 1
    scale, new_accum = _moving_average(peak, read(accum), new_state, moving_rate)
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
