"""FP4 E1M2, against values worked by hand from the rules of CANN's golden script.

The script is quant/dynamic_mx_quant/tests/assets/golden.py in CANN's ops-nn. For E1M2, its scale is
the power of two at or below the block's largest magnitude, but at least 2^-127. It rounds each
quotient to a multiple of 1/4, and then clips it to ±1.75. A code is the sign in bit 3 and the
number of quarters below it, as in en-dtypes 0.0.4, in which the script stores its results.
"""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.ops.formats import E8M0
from tests.ops.compare import assert_holds, every_pattern, f32

# The largest magnitude is 15.5, so the scale is 8, and each value is twice its number of quarters.
BLOCK = [15.5, -15, 14, 13, -11, 9, 7, -5, 3, 1, -1, 0.5, -0.5, 2.5, 0, -0.0]
CODES = {
    "rint": [7, 15, 7, 6, 14, 4, 4, 10, 2, 0, 8, 0, 8, 1, 0, 8],
    "round": [7, 15, 7, 7, 14, 5, 4, 11, 2, 1, 9, 0, 8, 1, 0, 8],
    "floor": [7, 15, 7, 6, 14, 4, 3, 11, 1, 0, 9, 0, 9, 1, 0, 8],
}


def codes_of(tensor):
    return tensor.view(np.uint8).tolist()


@pytest.mark.parametrize(
    ("dtype", "mode"), [("f2", "rint"), ("bfloat16", "round"), ("f4", "floor")]
)
def test_each_rounding_mode(dtype, mode, device):
    x = np.tile(BLOCK, 8).astype(dtype)
    y, scale = ops.dynamic_mx_quant(x, dst_type=41, round_mode=mode, device=device)
    assert y.dtype == oy.float4_e1m2
    assert codes_of(y) == CODES[mode] * 8
    assert_holds(scale, [8] * 4, E8M0)


def test_the_ends_of_the_scales_range_and_special_blocks(device):
    largest, least = 2.0**127, 2.0**-127
    x = f32([[1.5 * largest, -largest / 4], [least / 2, -least / 4], [0, 0], [np.nan, 1]])
    y, scale = ops.dynamic_mx_quant(x, dst_type="float4_e1m2", device=device)
    assert codes_of(scale) == [[254], [0], [0], [255]]
    assert codes_of(y) == [[6, 9], [2, 9], [0, 0], [0, 0]]
    assert_holds(ops.mx_dequant(y, scale, device=device), [*x[:3], [np.nan] * 2], np.float32)


def test_both_axes(device):
    x = f32([[7, 1], [-2, 0.375]])
    y1, scale1, y2, scale2 = ops.dynamic_mx_quant_with_dual_axis(x, dst_type=41, device=device)
    assert (codes_of(y1), codes_of(scale1)) == ([[7, 1], [12, 1]], [[129], [128]])
    assert (codes_of(y2), codes_of(scale2)) == ([[7, 4], [10, 2]], [[129, 127]])


def test_casts(device):
    quarters = np.arange(8) / 4
    values = ops.cast(every_pattern("float4_e1m2"), dtype="float32", device=device)
    assert_holds(values, [*quarters, *-quarters], np.float32)
    x = f32([*BLOCK, np.inf, np.nan]) / 8
    assert codes_of(ops.cast(x, dtype="float4_e1m2", device=device)) == [*CODES["rint"], 7, 0]


def test_it_cannot_be_packed_since_packed_codes_are_read_as_e2m1():
    with pytest.raises(ValueError, match="packed=True needs dst_type float4_e2m1fn"):
        ops.dynamic_mx_quant(f32([1, 2]), dst_type=41, packed=True)
