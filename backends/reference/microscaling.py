"""Microscaling (MX) quantization."""

from __future__ import annotations

import numpy as np

from ... import ops
from ...ops.formats import (
    BLOCK_INPUTS,
    DUAL_LEVEL_BLOCK_SIZE,
    E2M1,
    E8M0,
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
_E8M0_NAN = 0xFF


def _shared_scale(amax: Array, element: FloatFormat, scale_rule: str) -> Array:
    """The power of two that a block with this largest magnitude is divided by."""
    half, exponent = np.frexp(amax)
    mantissa, power = 2 * half, exponent - 1  # amax = mantissa * 2^power, 1 <= mantissa < 2
    if scale_rule == "ceil":
        power += mantissa > 1
    elif scale_rule == "even":
        power += mantissa >= 2 - 2.0 ** -(element.mantissa_bits + 1)
    elif scale_rule == "rceil":
        power += mantissa > element.max / 2**element.emax
    code = np.where(amax == 0, 0, np.maximum(power - element.emax + _E8M0_BIAS, 0))
    return np.where(np.isfinite(amax), code, _E8M0_NAN).astype(np.uint8).view(E8M0)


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
) -> tuple[Array, Array]:
    edges = block_edges(x.shape[axis], block_size)
    scale = _shared_scale(block_maxima(x, edges, axis), FLOAT_FORMATS[dst_type], scale_rule)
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


def _under_level0(x: Array, scale: Array) -> Array:
    values = decode(x)
    return encode(np.where((scale == 0) & np.isfinite(values), 0, values / scale), x.dtype)


@kernel(ops.dynamic_dual_level_mx_quant, BLOCK_INPUTS)
def dynamic_dual_level_mx_quant(x: Array, *, round_mode: str) -> tuple[Array, Array, Array]:
    edges = block_edges(x.shape[-1], DUAL_LEVEL_BLOCK_SIZE)
    level0 = block_maxima(finite_part(x), edges, -1) * np.float32(1 / largest(E2M1))
    level0[level0 < np.finfo(np.float32).smallest_normal] = 0
    y, level1 = dynamic_mx_quant(
        map_pieces(_under_level0, x.dtype, x, spread(level0, edges, -1)),
        dst_type=E2M1,
        axis=-1,
        block_size=MX_BLOCK_SIZE,
        scale_rule="floor",
        round_mode=round_mode,
        packed=False,
    )
    return y, level0, level1
