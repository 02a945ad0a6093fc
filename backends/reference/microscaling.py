"""Microscaling (MX) quantization."""

from __future__ import annotations

import math

import numpy as np

from ... import ops
from ...ops.formats import (
    BLOCK_INPUTS,
    DUAL_LEVEL_BLOCK_SIZE,
    DUAL_LEVEL_MIN_SCALE,
    E2M1,
    E8M0,
    E8M0_NAN,
    FLOAT_FORMATS,
    MX_BLOCK_SIZE,
    MX_CODES,
    FloatFormat,
    largest,
)
from ...ops.layout import block_edges
from ...registry import Array, DType
from .conversion import decode, encode, pack_nibbles, unpack_nibbles, zero_nans
from .declaration import kernel
from .dequantize import dequantize
from .pieces import block_maxima, finite_part, map_pieces, spread

_E8M0_BIAS = FLOAT_FORMATS[E8M0].bias


def _shared_scale(amax: Array, element: FloatFormat, scale_rule: str, limit: float) -> Array:
    """The power of two that a block with this largest magnitude is divided by."""
    limit_half, limit_exponent = math.frexp(limit)
    half, exponent = np.frexp(amax)
    mantissa, power = 2 * half, exponent - 1  # amax = mantissa * 2^power, 1 <= mantissa < 2
    if scale_rule == "ceil":
        power += mantissa > 1
    elif scale_rule == "even":
        power += mantissa >= 2 - 2.0 ** -(element.mantissa_bits + 1)
    elif scale_rule == "rceil":
        power += half > limit_half
    code = np.clip(power - (limit_exponent - 1) + _E8M0_BIAS, 0, E8M0_NAN - 1)
    code = np.where(amax == 0, 0, code)
    return np.where(np.isfinite(amax), code, E8M0_NAN).astype(np.uint8).view(E8M0)


@kernel(ops.dynamic_mx_quant, BLOCK_INPUTS)
def dynamic_mx_quant(
    x: Array,
    *,
    dst_type: DType,
    axis: int,
    block_size: int,
    scale_rule: str,
    round_mode: str,
    packed: bool,
    dst_type_max: float,
) -> tuple[Array, Array]:
    edges = block_edges(x.shape[axis], block_size)
    element, amax = FLOAT_FORMATS[dst_type], block_maxima(x, edges, axis)
    scale = _shared_scale(amax, element, scale_rule, dst_type_max or element.max)
    y = map_pieces(
        lambda x, scale: encode(zero_nans(decode(x) / decode(scale)), dst_type, round_mode),
        dst_type,
        x,
        spread(scale, edges, axis),
    )
    return pack_nibbles(y) if packed else y, scale


@kernel(ops.mx_dequant, MX_CODES)
def mx_dequant(
    y: Array, scale: Array, *, axis: int, block_size: int, packed: bool, dtype: DType
) -> Array:
    codes = unpack_nibbles(y, E2M1) if packed else y
    return dequantize(codes, spread(scale, block_edges(codes.shape[axis], block_size), axis), dtype)


def _divide_by_level0(x: Array, scale: Array) -> Array:
    """`x / scale`, rounded to the dtype of x. A scale of 0 makes finite values 0."""
    values = decode(x)
    return encode(np.where((scale == 0) & np.isfinite(values), 0, values / scale), x.dtype)


@kernel(ops.dynamic_dual_level_mx_quant, BLOCK_INPUTS)
def dynamic_dual_level_mx_quant(x: Array, *, round_mode: str) -> tuple[Array, Array, Array]:
    edges = block_edges(x.shape[-1], DUAL_LEVEL_BLOCK_SIZE)
    level0 = block_maxima(finite_part(x), edges, -1) * np.float32(1 / largest(E2M1))
    level0[level0 < DUAL_LEVEL_MIN_SCALE] = 0
    y, level1 = dynamic_mx_quant(
        map_pieces(_divide_by_level0, x.dtype, x, spread(level0, edges, -1)),
        dst_type=E2M1,
        axis=-1,
        block_size=MX_BLOCK_SIZE,
        scale_rule="floor",
        round_mode=round_mode,
        packed=False,
        dst_type_max=0,
    )
    return y, level0, level1
