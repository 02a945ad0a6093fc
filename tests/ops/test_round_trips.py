"""Over the whole finite range, a round trip stays finite and within its format's error."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opyard import ops
from opyard.ops import formats
from opyard.ops.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT_FORMATS, largest
from tests.ops import strategies as draws
from tests.ops.compare import DEVICES, as_float64, name_of
from tests.ops.strategies import quick

TINY = FLOAT_FORMATS[FLOAT32].smallest


# The agreement tests hold the other two to the reference's bits, with fewer loops to compile.
@pytest.fixture(params=["numpy", *(pytest.param(x, marks=pytest.mark.slow) for x in DEVICES[1:])])
def device(request):
    return request.param


def finite(data, dtype=FLOAT32):
    return data.draw(draws.floats(dtype, data.draw(draws.shapes(2, 2)), finite=True))


def per_element(scale, x, block_size):
    return np.repeat(as_float64(scale), block_size, -1)[..., : x.shape[-1]]


def rounding_error(x, step, codes):
    """The most that rounding x / step to the nearest code, or saturating it, can cost."""
    magnitude = np.abs(as_float64(x))
    if codes in FLOAT_FORMATS:
        spec = FLOAT_FORMATS[codes]
        # HiF8 has no mantissa at all in its lowest binades.
        precision = 0 if codes == formats.HIFLOAT8 else spec.mantissa_bits
        nearest = np.maximum(magnitude * 2.0 ** -(precision + 1), step * spec.smallest / 2)
    else:
        nearest = step / 2
    return np.maximum(nearest, magnitude - step * largest(codes))


def assert_within(restored, x, bound):
    """Allow for a few roundings in float32 besides the bound."""
    restored, x = as_float64(restored), as_float64(x)
    assert np.isfinite(restored).all()
    assert (np.abs(restored - x) <= bound + (bound + np.abs(x)) * 1e-6 + TINY).all()


@pytest.mark.parametrize("codes", ["int8", "int4", "float8_e4m3fn"])
@quick
@given(data=st.data())
def test_linear(codes, device, data):
    x = finite(data)
    scale = np.abs(x).max(axis=1, initial=0)
    y = ops.quantize_linear(x, scale, quant_axis=0, dtype=codes, device=device)
    restored = ops.dequantize_linear(y, scale, quant_axis=0, device=device)
    step = as_float64(scale)[:, None] / largest(y.dtype)
    assert_within(restored, x, rounding_error(x, step, y.dtype))


@pytest.mark.parametrize("codes", ["int8", "int16", "int2", "float8_e5m2", "float4_e2m1fn"])
@quick
@given(data=st.data())
def test_affine_with_any_scale(codes, device, data):
    x = finite(data)
    scale = data.draw(draws.scales(FLOAT32, x.shape[:1]))
    y = ops.quantize_affine(x, scale, axis=0, dtype=codes, device=device)
    restored = ops.dequantize_affine(y, scale, axis=0, device=device)
    assert_within(restored, x, rounding_error(x, as_float64(scale)[:, None], y.dtype))


@pytest.mark.parametrize("codes", formats.BLOCK_CODES, ids=name_of)
@quick
@given(data=st.data())
def test_blocks(codes, device, data):
    x = finite(data)
    sizes = {"row_block_size": 1, "col_block_size": 32, "device": device}
    y, scale = ops.dynamic_block_quant(x, dst_type=codes, **sizes)
    step = per_element(scale, x, 32)
    assert (np.abs(x) <= (step + TINY) * largest(codes) * (1 + 1e-6)).all()
    assert_within(ops.block_dequant(y, scale, **sizes), x, rounding_error(x, step, codes))


@pytest.mark.parametrize("element", formats.MX_ELEMENTS, ids=name_of)
@quick
@given(data=st.data())
def test_mx(element, device, data):
    x = finite(data)
    y, scale = ops.dynamic_mx_quant(x, dst_type=element, scale_rule="rceil", device=device)
    step = per_element(scale, x, 32)
    # Only E1M2 can need more than the largest scale.
    out_of_reach = (step == largest(formats.E8M0)) & (element == formats.E1M2)
    assert (out_of_reach | (np.abs(x) <= step * largest(element))).all()
    assert_within(ops.mx_dequant(y, scale, device=device), x, rounding_error(x, step, element))


@quick
@given(data=st.data())
def test_dual_level_mx(device, data):
    x = finite(data)
    y, level0, level1 = ops.dynamic_dual_level_mx_quant(x, device=device)
    step = per_element(level0, x, 512) * per_element(level1, x, 32)
    assert (np.abs(x) <= np.maximum(step * 8, 6 * 2.0**-126)).all()
    assert_within(as_float64(y) * step, x, rounding_error(x, step, formats.E2M1))


@quick
@given(data=st.data())
def test_nvfp4(device, data):
    x = finite(data)
    y, scale, tensor_scale = ops.nvfp4_quant(x, device=device)
    step = per_element(scale, x, 16) * float(tensor_scale)
    # Rounding a block's scale to FP8 loses at most a sixteenth of it.
    assert (np.abs(x) <= step * 6 * (17 / 16 + 1e-6)).all()
    restored = ops.nvfp4_dequant(y, scale, tensor_scale, device=device)
    assert_within(restored, x, rounding_error(x, step, formats.E2M1))


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=name_of)
@quick
@given(data=st.data())
def test_16_bit_results_stay_finite(dtype, device, data):
    x = finite(data)
    attrs = {"dtype": dtype, "device": device}
    sizes = {"row_block_size": 4, "col_block_size": 32}
    trained = ops.quantize_linear_train(x, device=device)
    for restored in (
        ops.dequantize_linear(trained.y, trained.scale, **attrs),
        ops.block_dequant(*ops.dynamic_block_quant(x, **sizes, device=device), **sizes, **attrs),
        ops.mx_dequant(*ops.dynamic_mx_quant(x, scale_rule="ceil", device=device), **attrs),
        ops.nvfp4_dequant(*ops.nvfp4_quant(x, device=device), **attrs),
    ):
        assert np.isfinite(as_float64(restored)).all()
