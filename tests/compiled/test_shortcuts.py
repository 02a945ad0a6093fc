"""Quick paths give the reference's bits, on the finite, ordinary data that takes them.

One NaN or odd scale sends its whole tile the careful way, so other tests seldom get here. Each
scale has a call of its own, and the scales run past both ends of every guard.
"""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.ops.formats import FLOAT_FORMATS, INTEGER_FORMATS
from tests.ops.compare import agree, as_float64, assert_same_bits, every_pattern

EXPONENTS = [-149, -127, -100, -71, -70, -67, -66, -30, -9, -3, 0, 6, 39, 40, 89, 90, 105, 120]


def scales():
    rng = np.random.default_rng(0)
    for exponent in EXPONENTS:
        # The short mantissas make many products and quotients into ties.
        for mantissa in (1, 1.25, 1 + 2**-8, 2 - 2**-23, rng.uniform(1, 2)):
            yield np.float32(mantissa * 2.0**exponent)


def finite_codes(name):
    dtype = oy.as_dtype(name)
    if dtype in INTEGER_FORMATS:
        limits = INTEGER_FORMATS[dtype]
        return np.resize(np.arange(limits.min, limits.max + 1), 256).astype(dtype)
    codes = every_pattern(dtype)
    finite = codes[np.isfinite(as_float64(codes))]
    return finite[np.arange(1 << max(FLOAT_FORMATS[dtype].bits, 8)) % finite.size]


def around(values):
    """Each value as float32, between its neighbours."""
    with np.errstate(over="ignore"):
        middle = values.astype(np.float32)
        return np.concatenate([np.nextafter(middle, -np.inf), middle, np.nextafter(middle, np.inf)])


@pytest.mark.parametrize(
    ("dtype", "zero_point"),
    [("int8", None), ("int8", -128), ("uint8", 77), ("int4", 3), ("int16", 5)],
)
def test_affine_integers_at_every_tie(dtype, zero_point):
    steps = np.concatenate(
        [np.arange(-640, 640) / 2, np.repeat([32767.5, -32768.5, 3e9, -3e9], 32)]
    )
    for scale in scales():
        agree(ops.quantize_affine, around(steps * float(scale)), scale, zero_point, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float4_e2m1fn"])
def test_affine_floats_at_every_tie(dtype):
    values = np.unique(as_float64(finite_codes(dtype)))
    steps = np.resize([*(values[1:] + values[:-1]) / 2, 0.0, -0.0, 1e-30, -1e-30, -1e-44], 256)
    for scale in scales():
        agree(ops.quantize_affine, around(steps * float(scale)), scale, dtype=dtype)


@pytest.mark.parametrize("source", ["float16", "bfloat16"])
def test_every_16_bit_value_quantizes_to_int8(source):
    x = finite_codes(source)
    for scale in list(scales())[::7]:
        agree(ops.quantize_affine, x, scale, dtype="int8")
        agree(ops.quantize_linear, x, scale, -5, dtype="int8", qmin=-100, qmax=90)
        agree(ops.quantize_linear, x, scale, dtype="int8", round_type=1)


@pytest.mark.parametrize("dtype", ["int8", "float8_e5m2"])
def test_blocks_at_every_tie(dtype):
    values = np.unique(as_float64(finite_codes(dtype)))
    values = values[abs(values) <= values[-1]]
    ties = (values[1:] + values[:-1]) / 2
    steps = np.resize([*values, *ties, -0.0, -1e-30], 512)
    for scale in scales():
        x = around(steps * float(scale)).reshape(3, -1)
        for min_scale in (0, 2.0**60):
            agree(
                ops.dynamic_block_quant, x, dst_type=dtype, col_block_size=512, min_scale=min_scale
            )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("codes", ["float8_e4m3fn", "float8_e5m2", "hifloat8", "int8"])
def test_every_code_dequantizes(codes, dtype):
    y = finite_codes(codes)[None]
    sizes = {"row_block_size": 1, "col_block_size": 128}
    for scale in scales():
        agree(ops.block_dequant, y, np.float32([[scale, -scale]]), **sizes, dtype=dtype)


@pytest.mark.parametrize("codes", ["uint8", "float8_e4m3fn"])
def test_every_code_dequantizes_by_column(codes):
    y = np.stack([np.roll(finite_codes(codes), shift) for shift in range(3)])[:, :250]
    for scale in scales():
        columns = scale * np.linspace(0.5, 1, 250, dtype=np.float32)
        zero_point = np.arange(250).astype(np.uint8) if codes == "uint8" else None
        agree(ops.dequantize_affine, y, columns, zero_point, axis=1, dtype="bfloat16")
        agree(
            ops.dequantize_linear,
            y,
            columns,
            zero_point,
            quant_axis=1,
            qmax=255 if codes == "uint8" else 448,
            dtype="bfloat16",
        )


@pytest.mark.parametrize("codes", ["float8_e5m2", "float6_e2m3fn", "float4_e2m1fn"])
def test_every_mx_code_under_every_scale(codes):
    for scale in every_pattern("float8_e8m0fnu"):
        agree(ops.mx_dequant, finite_codes(codes), np.full(8, scale), dtype="bfloat16")


def test_every_mantissa_rounds_to_bfloat16():
    mantissas = (np.arange(1 << 23, dtype=np.uint32) | np.float32(1).view(np.uint32)).view("f4")
    ones = np.ones(mantissas.size, "float8_e4m3fn")
    result = ops.dequantize_affine(ones, mantissas, axis=0, dtype="bfloat16", device="numba")
    assert_same_bits(result, mantissas.astype("bfloat16"))
