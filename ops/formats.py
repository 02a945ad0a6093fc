"""Every number format as a record, and the dtypes that each op takes."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import ml_dtypes
import numpy as np

from ..registry import DType, float4_e1m2, hifloat8


class Specials(Enum):
    """Which codes of a float format stand for no finite number."""

    IEEE = "the top exponent holds the infinities and NaNs"
    NAN_ALL_ONES = "no infinity; NaN has every bit below the sign set"
    NAN_SIGN_BIT = "no infinity; NaN takes the place of -0"
    HIFLOAT8 = "NaN takes the place of -0; 0x6F and 0xEF are the infinities"
    NONE = "every code is finite"


class FloatFormat(NamedTuple):
    """A binary floating-point format.

    `max` is the largest finite value, and `emax` is the exponent of that value. HiF8 has fewer
    mantissa bits and more exponent bits as values move away from 1, so its record holds the
    greatest width of each field, and no bias.
    """

    bits: int
    exponent_bits: int
    mantissa_bits: int
    bias: int
    max: float
    emax: int
    specials: Specials

    @property
    def smallest(self) -> float:
        """The least positive value."""
        if self.specials is Specials.HIFLOAT8:
            return 2.0 ** (1 - HIFLOAT8_DENORMAL_BIAS)
        has_subnormals = self.mantissa_bits > 0
        return 2.0 ** (has_subnormals - self.bias - self.mantissa_bits)


class IntegerFormat(NamedTuple):
    """An integer format. Those of under 8 bits lie in the low bits of a byte."""

    bits: int
    min: int
    max: int


BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
INT4: DType = np.dtype(ml_dtypes.int4)
UINT4: DType = np.dtype(ml_dtypes.uint4)
UINT8: DType = np.dtype(np.uint8)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
E3M4: DType = np.dtype(ml_dtypes.float8_e3m4)
E4M3: DType = np.dtype(ml_dtypes.float8_e4m3)
E4M3B11FNUZ: DType = np.dtype(ml_dtypes.float8_e4m3b11fnuz)
E4M3FN: DType = np.dtype(ml_dtypes.float8_e4m3fn)
E4M3FNUZ: DType = np.dtype(ml_dtypes.float8_e4m3fnuz)
E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)
E5M2FNUZ: DType = np.dtype(ml_dtypes.float8_e5m2fnuz)
E8M0: DType = np.dtype(ml_dtypes.float8_e8m0fnu)
E2M3: DType = np.dtype(ml_dtypes.float6_e2m3fn)
E3M2: DType = np.dtype(ml_dtypes.float6_e3m2fn)
E2M1: DType = np.dtype(ml_dtypes.float4_e2m1fn)
E1M2: DType = float4_e1m2
HIFLOAT8: DType = hifloat8

FLOAT_FORMATS: dict[DType, FloatFormat] = {
    FLOAT16: FloatFormat(16, 5, 10, 15, 65504.0, 15, Specials.IEEE),
    BFLOAT16: FloatFormat(16, 8, 7, 127, (2 - 2.0**-7) * 2.0**127, 127, Specials.IEEE),
    FLOAT32: FloatFormat(32, 8, 23, 127, (2 - 2.0**-23) * 2.0**127, 127, Specials.IEEE),
    FLOAT64: FloatFormat(64, 11, 52, 1023, (2 - 2.0**-52) * 2.0**1023, 1023, Specials.IEEE),
    E3M4: FloatFormat(8, 3, 4, 3, 15.5, 3, Specials.IEEE),
    E4M3: FloatFormat(8, 4, 3, 7, 240.0, 7, Specials.IEEE),
    E4M3B11FNUZ: FloatFormat(8, 4, 3, 11, 30.0, 4, Specials.NAN_SIGN_BIT),
    E4M3FN: FloatFormat(8, 4, 3, 7, 448.0, 8, Specials.NAN_ALL_ONES),
    E4M3FNUZ: FloatFormat(8, 4, 3, 8, 240.0, 7, Specials.NAN_SIGN_BIT),
    E5M2: FloatFormat(8, 5, 2, 15, 57344.0, 15, Specials.IEEE),
    E5M2FNUZ: FloatFormat(8, 5, 2, 16, 57344.0, 15, Specials.NAN_SIGN_BIT),
    # E8M0 has no sign, zero or subnormals: code c is 2^(c - 127).
    E8M0: FloatFormat(8, 8, 0, 127, 2.0**127, 127, Specials.NAN_ALL_ONES),
    E2M3: FloatFormat(6, 2, 3, 1, 7.5, 2, Specials.NONE),
    E3M2: FloatFormat(6, 3, 2, 3, 28.0, 4, Specials.NONE),
    E2M1: FloatFormat(4, 2, 1, 1, 6.0, 2, Specials.NONE),
    E1M2: FloatFormat(4, 1, 2, 1, 1.75, 0, Specials.NONE),
    HIFLOAT8: FloatFormat(8, 4, 3, 0, 32768.0, 15, Specials.HIFLOAT8),
}

_INTEGER_WIDTHS = (2, 4, 8, 16, 32, 64)
INTEGER_FORMATS: dict[DType, IntegerFormat] = {
    **{
        np.dtype(f"int{bits}"): IntegerFormat(bits, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        for bits in _INTEGER_WIDTHS
    },
    **{np.dtype(f"uint{bits}"): IntegerFormat(bits, 0, 2**bits - 1) for bits in _INTEGER_WIDTHS},
}

FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
FLOAT8S = (E3M4, E4M3, E4M3B11FNUZ, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ)
INTEGERS = tuple(INTEGER_FORMATS)
SMALL_INTEGERS = tuple(dtype for dtype in INTEGERS if dtype.itemsize == 1)
COMPLEXES: tuple[DType, ...] = (np.dtype(np.complex64), np.dtype(np.complex128))

LOGICAL_INPUTS = (BOOL, *INTEGERS, *FLOATS, *COMPLEXES, *FLOAT8S, E8M0)
CAST_TARGETS = (*FLOATS, *FLOAT8S, E2M3, E3M2, E2M1, E1M2, HIFLOAT8)
CAST_SOURCES = (*CAST_TARGETS, E8M0)
LINEAR_CODES = (*INTEGERS, *FLOATS, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ)
AFFINE_SCALES = (*FLOATS, E8M0)
AFFINE_CODES = (*(dtype for dtype in INTEGERS if dtype.itemsize <= 2), *FLOAT8S, E2M3, E3M2, E2M1)
# ONNX dequantizes int32, which is how it stores a bias, but never quantizes to it.
AFFINE_DEQUANTIZE_CODES: tuple[DType, ...] = (*AFFINE_CODES, np.dtype(np.int32))
# The block, MX and NVFP4 quantizers all read these dtypes.
BLOCK_INPUTS = (FLOAT16, BFLOAT16, FLOAT32)
BLOCK_CODES = (E5M2, E4M3FN, HIFLOAT8, INT8)
MX_ELEMENTS = (E4M3FN, E5M2, E2M3, E3M2, E2M1, E1M2)
# A uint8 code holds two FP4 elements.
MX_CODES = (*MX_ELEMENTS, UINT8)
NVFP4_CODES = (E2M1, UINT8)

E8M0_NAN = 0xFF
HIFLOAT8_NAN = 0x80
HIFLOAT8_INFINITY = 0x6F
# Magnitudes from here up round to HiF8's infinity. It is halfway from the largest value to that.
HIFLOAT8_OVERFLOW = 40960.0
# HiF8's denormal code M, from 1 to 7, stands for 2^(M - 23).
HIFLOAT8_DENORMAL_BIAS = 23

# In linear quantization, these values of qmax select the values of an FP8 format as the codes.
FP8_GRIDS = {448: E4M3FN, 57344: E5M2}
# As in Paddle, linear quantization divides by this number in place of a scale of 0.
LINEAR_ZERO_SCALE = 1e-6
# With a linear scale of this size or less, the multiplier `qmax / scale` could overflow.
LINEAR_TINY_SCALE = 1e-30
# When a given scale is too small or too large for the arithmetic, a quantizer multiplies or
# divides both the scale and the input by this power of two, which keeps their quotient.
SCALE_SHIFT = 2.0**100

MX_BLOCK_SIZE = 32
DUAL_LEVEL_BLOCK_SIZE = 512
# An outer scale below this, which is the least normal float32, becomes 0.
DUAL_LEVEL_MIN_SCALE = 2.0**-126
NVFP4_BLOCK_SIZE = 16
# The largest code times the largest block scale. The tensor's largest magnitude maps to this.
NVFP4_MAX = FLOAT_FORMATS[E2M1].max * FLOAT_FORMATS[E4M3FN].max
# This is the least normal float8_e4m3fn.
NVFP4_MIN_BLOCK_SCALE = 2.0**-6
# This keeps `(1 / tensor_scale) / block_scale` finite, even for the least block scale.
NVFP4_MIN_TENSOR_SCALE = 2.0**-120

# If a step of dequantizing overflows, it is redone in float64 on operands this much smaller.
HEADROOM = 2.0**64


def largest(dtype: DType) -> float:
    """The largest finite value of a float or integer dtype."""
    return (FLOAT_FORMATS.get(dtype) or INTEGER_FORMATS[dtype]).max


def working_dtype(*dtypes: DType) -> DType:
    """The dtype of arithmetic on these: float64 if one of them is, else float32."""
    return FLOAT64 if FLOAT64 in dtypes else FLOAT32


def bits_dtype(dtype: DType) -> DType:
    """The unsigned integer dtype as wide as `dtype`, to view its bits through."""
    return _UNSIGNED[dtype.itemsize]


_UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
