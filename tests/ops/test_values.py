"""Results worked out from each op's definition, where no other project supplies them."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.ops import formats
from opyard.ops.formats import E2M1, E4M3FN, E8M0, FLOAT32, FLOAT_FORMATS, largest
from opyard.ops.values import magnitude_check
from tests.ops.compare import (
    as_float64,
    assert_holds,
    assert_same_bits,
    every_pattern,
    f32,
    name_of,
)

NAN, INF, MAX = np.nan, np.inf, largest(FLOAT32)


@pytest.mark.parametrize("dtype", [*formats.FLOAT8S, E8M0, *formats.FLOATS[:2]], ids=name_of)
def test_the_truth_of_every_pattern(dtype, device):
    x = every_pattern(dtype)
    assert_same_bits(ops.logical_not(x, device=device), as_float64(x) == 0)


def test_each_side_is_tested_in_its_own_dtype(device):
    x = np.array([5e-324, -0.0, NAN, 1])
    assert_holds(ops.logical_and(x, np.int64(2**40), device=device), [1, 0, 1, 1], bool)
    z = np.array([1e-45j, complex(-0.0, -0.0)], np.complex64)
    assert_holds(ops.logical_not(z, device=device), [0, 1], bool)


def test_a_factor_is_not_rounded_to_the_dtype_of_x(device):
    x = np.array([2.0**15], np.float16)
    assert_holds(ops.multiply(x, 2.0**-30, device=device), [2.0**-15], np.float16)
    assert_holds(ops.squared_l2_norm_grad(x, 2.0**-30, device=device), [2.0**-14], np.float16)


def test_linear_honours_zero_point_qmin_and_bit_length(device):
    x = f32([-9, -1, 0.5, 1.5, 9, NAN])
    y = ops.quantize_linear(x, 7, 2, bit_length=4, qmin=-3, dtype="int8", device=device)
    assert_holds(y, [-3, 1, 2, 4, 7, 2], np.int8)
    restored = ops.dequantize_linear(y, 7, 2, bit_length=4, device=device)
    assert_holds(restored, [-5, -1, 0, 2, 5, 0], np.float32)


def test_linear_float_codes_keep_nan_and_negative_zero(device):
    x = f32([NAN, -0.1, INF, -INF, 0.49999997, 0.5, -2.5])
    y = ops.quantize_linear(x, 127, device=device)
    assert_holds(y, [NAN, -0.0, 127, -128, 0, 0, -2], np.float32)
    y = ops.quantize_linear(x, 127, round_type=1, device=device)
    assert_holds(y, [NAN, -0.0, 127, -127, 0, 1, -3], np.float32)


@pytest.mark.parametrize(
    ("dtype", "qmin", "qmax"),
    [("int4", -8, 7), ("int16", -32768, 32767), ("int32", -128, 127), ("float8_e4m3fn", -448, 448)],
)
def test_the_dtype_sets_the_default_range(dtype, qmin, qmax, device):
    y = ops.quantize_linear(f32([-9, 1]), 1, dtype=dtype, device=device)
    assert_holds(y, [qmin, qmax], oy.as_dtype(dtype))
    assert_holds(ops.dequantize_linear(y[1:], 1, device=device), [1], np.float32)


def test_the_fp8_grid_saturates(device):
    y = ops.quantize_linear(f32([465, 17, NAN]), 448, qmax=448, device=device)
    assert_holds(y, [448, 16, NAN], np.float32)


def test_a_channel_axis_beyond_paddles_two(device):
    y = ops.quantize_linear(np.ones((1, 2, 2), np.float32), [127, 1], quant_axis=2, device=device)
    assert_holds(y, [[[1, 127], [1, 127]]], np.float32)


def test_dequantizing_does_not_overflow_on_the_way(device):
    codes = np.array([127, -128], np.int8)
    assert ops.dequantize_linear(codes, 3e36, device=device)[0] == np.float32(3e36)
    assert ops.dequantize_linear(codes, np.float64(1e308), device=device)[0] == 1e308
    assert_holds(ops.dequantize_linear(codes, MAX, device=device), [MAX, -MAX], np.float32)
    half = ops.dequantize_linear(codes, np.float16(1000), device=device)
    assert_holds(half, [1000, -1008], np.float16)
    assert_holds(ops.dequantize_linear(f32([MAX]), 0, -MAX, device=device), [0], np.float32)


@pytest.mark.parametrize("round_type", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f4", 2.0**-101), ("f4", 2.0**-140), ("f8", 2.0**-101), ("f8", 2.0**-1070)],
)
def test_a_tiny_linear_scale_keeps_the_data(dtype, scale, round_type, device):
    x = np.array([scale, -scale / 4, 0, 1, INF], dtype)
    y = ops.quantize_linear(x, scale, round_type=round_type, device=device)
    assert_holds(y, [127, -32, 0, 127, 127], dtype)
    assert ops.dequantize_linear(y, scale, device=device)[0] == scale
    assert_holds(ops.quantize_linear_train(x[:3], device=device).y, [127, -32, 0], dtype)


def test_a_linear_scale_of_zero_acts_as_paddles(device):
    assert_holds(ops.quantize_linear(f32([0, 1e-7, 0.3]), 0, device=device), [0, 13, 127], "f4")


def test_a_float64_scale_may_be_too_large_for_float32(device):
    x, scales = np.full((2, 70), 2.0**127, np.float32), np.array([2.0**129, 1e300])
    y = ops.quantize_linear(x, scales, quant_axis=0, dtype="int8", device=device)
    assert_holds(y, [[32] * 70, [0] * 70], np.int8)
    y = ops.quantize_affine(x, scales, axis=0, dtype=E4M3FN, device=device)
    assert_holds(y, [[0.25] * 70, [0] * 70], E4M3FN)
    y = ops.quantize_affine(x * 1.5, scales, axis=0, dtype="int8", device=device)
    assert_holds(y, np.zeros((2, 70)), np.int8)


def test_non_finite_codes_stay_so(device):
    x = ops.dequantize_linear(f32([INF, NAN, -0.0]), 2, device=device)
    assert_holds(x, [INF, NAN, -0.0], np.float32)


def test_training_averages_each_channel(device):
    attrs = {"quant_axis": 0, "moving_rate": 0.5, "device": device}
    first = ops.quantize_linear_train(f32([[2, -1], [0, -8]]), **attrs)
    second = ops.quantize_linear_train(f32([[5, 1], [2, 1]]), first.accum, first.state, **attrs)
    assert_holds(second.accum, [6, 6], np.float32)
    assert_holds(second.state, [1.5], np.float32)
    assert_holds(second.scale, [4, 4], np.float32)
    assert_holds(second.y, [[127, 32], [64, 32]], np.float32)


def test_training_on_nothing_on_huge_values_and_on_nan(device):
    assert_holds(ops.quantize_linear_train(f32([]), device=device).scale, [0], np.float32)
    huge = ops.quantize_linear_train(f32([MAX]), MAX, 1, device=device)
    assert_holds(huge.accum, [MAX], np.float32)
    assert_holds(huge.y, [127], np.float32)
    assert_holds(ops.quantize_linear_train(f32([1, NAN]), device=device).scale, [NAN], np.float32)


def test_the_training_scale_is_right_when_accum_overflows(device):
    step = ops.quantize_linear_train(
        f32([2.0**127]), 1.5 * 2.0**127, 1, moving_rate=1, device=device
    )
    assert_holds(step.accum, [MAX], np.float32)
    assert_holds(step.scale, [1.25 * 2.0**127], np.float32)

    x, accum, state = f32([1e38, -0.25e38]), None, None
    for _ in range(12):
        y, scale, accum, state = ops.quantize_linear_train(x, accum, state, device=device)
        assert scale[0] == pytest.approx(1e38, rel=1e-6)
        assert_holds(y, [127, -32], np.float32)


@pytest.mark.parametrize("scale", [0.0, -0.0])
def test_an_affine_scale_of_zero(scale, device):
    x = f32([0, -0.0, 1, -1])
    y = ops.quantize_affine(x, scale, np.int8(3), device=device)
    assert_holds(y, [3, 3, 127, -128], np.int8)
    y = ops.quantize_affine(x, scale, dtype=E4M3FN, device=device)
    assert_holds(y, [0, 0, 448, -448], E4M3FN)


def test_affine_divides_by_a_subnormal_scale(device):
    y = ops.quantize_affine(f32([3 * 2.0**-140, 1]), 2.0**-140, dtype="int8", device=device)
    assert_holds(y, [3, 127], np.int8)


def test_one_zero_point_serves_every_channel(device):
    y = ops.quantize_affine(f32([4, 4]), [1, 2], 128, axis=0, dtype="uint8", device=device)
    assert_holds(y, [132, 130], np.uint8)


def test_special_blocks(device):
    x = f32([[-0.0, 0], [1, NAN], [-1, INF], [2.0**-149, 0]])
    y, scale = ops.dynamic_block_quant(x, dst_type=E4M3FN, min_scale=1, device=device)
    assert_holds(scale, [[0], [NAN], [INF], [0]], np.float32)
    assert_holds(y, [[0, 0], [0, 0], [-0.0, 0], [448, 0]], E4M3FN)
    restored = ops.block_dequant(y, scale, row_block_size=1, col_block_size=128, device=device)
    assert_holds(restored, [[0, 0], [NAN, NAN], [NAN, NAN], [0, 0]], np.float32)


def test_min_scale_caps_the_scale(device):
    x = f32([[254, -254, 3]])
    y, scale = ops.dynamic_block_quant(x, dst_type=2, min_scale=2, device=device)
    assert_holds(scale, [[0.5]], np.float32)
    assert_holds(y, [[127, -128, 6]], np.int8)


def test_dst_type_max_is_what_the_peak_maps_to(device):
    x, attrs = f32([[30, -7, 0.25]]), {"dst_type": "hifloat8", "dst_type_max": 15, "device": device}
    y, scale = ops.dynamic_block_quant(x, **attrs)
    assert_holds(scale, [[2]], np.float32)
    assert as_float64(y).tolist() == [[15, -3.5, 0.125]]
    grouped = ops.grouped_dynamic_block_quant(x, [1], **attrs)
    assert_same_bits(grouped.y, y)
    assert_holds(grouped.scale, [[2], [1]], np.float32)
    # When the scale is capped, codes go on past dst_type_max to the end of the format.
    y, _ = ops.dynamic_block_quant(x, min_scale=4096, **attrs)
    assert as_float64(y).tolist() == [[32768, -32768, 1024]]


def test_a_small_dst_type_max_does_not_overflow_the_scale(device):
    x = f32([[MAX], [INF]])
    y, scale = ops.dynamic_block_quant(x, dst_type="hifloat8", dst_type_max=0.5, device=device)
    assert_holds(scale, [[MAX], [INF]], np.float32)
    assert as_float64(y).tolist() == [[1], [0]]


@pytest.mark.parametrize(("dst_type_max", "percent"), [(0, 10), (15, 2.6)])
def test_the_error_of_hifloat8_blocks_on_gaussian_data(dst_type_max, percent, device):
    x = np.random.default_rng(0).standard_normal((256, 1024), np.float32)
    sizes = {"row_block_size": 1, "col_block_size": 128, "device": device}
    y, scale = ops.dynamic_block_quant(x, dst_type="hifloat8", dst_type_max=dst_type_max, **sizes)
    error = np.linalg.norm(ops.block_dequant(y, scale, **sizes) - x) / np.linalg.norm(x)
    assert 100 * error == pytest.approx(percent, rel=0.05)


def test_int8_blocks_differ_little_from_those_of_canns_older_chips(device):
    x = np.random.default_rng(0).standard_normal((4096, 128)).astype(formats.BFLOAT16)
    values = x.astype(np.float32)
    older = np.rint(values * (127 / np.abs(values).max(axis=1, keepdims=True)))
    difference = np.abs(ops.dynamic_block_quant(x, dst_type="int8", device=device).y - older)
    assert difference.max() == 1
    assert difference.mean() == pytest.approx(0.0005, abs=0.0002)


def test_counts_and_end_rows_give_the_same_groups(device):
    x = np.repeat(f32([127, 254, 508, 1016]), [100, 128, 1, 71])[:, None]
    attrs = {"row_block_size": 128, "col_block_size": 10**30, "device": device}
    for groups, list_type in ([100, 229, 300], 0), (np.array([100, 129, 71], np.uint8), 1):
        attrs["group_list_type"] = list_type
        y, scale = ops.grouped_dynamic_block_quant(x, groups, dst_type="int8", **attrs)
        assert_holds(scale, [[1], [2], [4], [8], [1]], np.float32)
        assert_same_bits(ops.block_dequant(y, scale, groups, **attrs), x)


def shared_exponent(amax, element, rule):
    """The four scale rules, in exact arithmetic."""
    amax, spec = Fraction(amax), FLOAT_FORMATS[element]
    power = amax.numerator.bit_length() - amax.denominator.bit_length()
    mantissa = amax / Fraction(2) ** power
    up = {
        "floor": False,
        "ceil": mantissa > 1,
        "even": mantissa >= 2 - Fraction(1, 2 << spec.mantissa_bits),
        "rceil": amax / Fraction(spec.max) > Fraction(2) ** (power - spec.emax),
    }[rule]
    return min(max(power - spec.emax + up, -127), 127)


@pytest.mark.parametrize("rule", ["floor", "ceil", "even", "rceil"])
@pytest.mark.parametrize("element", [E4M3FN, formats.E2M3, E2M1, formats.E1M2], ids=name_of)
def test_mx_scale_rules_at_their_thresholds(element, rule, device):
    steps = f32(
        [np.ldexp(np.arange(16, 32) / 16, power) for power in (-130, -127, -120, 0, 40, 127)]
    )
    amax = np.concatenate([np.nextafter(steps, 0), steps, np.nextafter(steps, INF)]).ravel()
    _, scale = ops.dynamic_mx_quant(amax[:, None], dst_type=element, scale_rule=rule, device=device)
    expected = [shared_exponent(value, element, rule) + 127 for value in amax.tolist()]
    assert scale.view(np.uint8).ravel().tolist() == expected


@pytest.mark.parametrize("limit", [6, 7, 8, 9.25, 12])
def test_dst_type_max_bounds_the_mx_quotients(limit, device):
    edges = np.ldexp(f32(limit), [-127, -126, 0, 123])
    amax = np.stack([np.nextafter(edges, 0), edges, np.nextafter(edges, INF)], axis=1)
    attrs = {"scale_rule": "rceil", "dst_type_max": limit, "device": device}
    _, scale = ops.dynamic_mx_quant(amax, block_size=1, **attrs)
    assert scale.view(np.uint8).tolist() == [[code, code, code + 1] for code in (0, 1, 127, 250)]
    both = ops.dynamic_mx_quant_with_dual_axis(amax[2:3, 1:2], **attrs)
    assert as_float64(both.scale1).item() == as_float64(both.scale2).item() == 1


def test_special_mx_blocks(device):
    x = f32([[-1, NAN], [-1, INF], [0, -0.0], [2.0**-127, -(2.0**-128)]])
    y, scale = ops.dynamic_mx_quant(x, device=device)
    assert scale.view(np.uint8).ravel().tolist() == [255, 255, 0, 0]
    assert_holds(y, [[0, 0], [0, 0], [0, -0.0], [1, -0.5]], E2M1)


def test_packing_puts_the_first_element_in_the_low_nibble(device):
    x = f32([[0.5, -6], [4, 1]])
    y, scale = ops.dynamic_mx_quant(x, axis=0, packed=True, device=device)
    assert y.tolist() == [[0xF1], [0x26]]
    assert_same_bits(ops.mx_dequant(y, scale, axis=0, packed=True, device=device), x)


def test_dual_level_scales(device):
    x = np.zeros(1026, np.float32)
    x[[0, 1, 32, 64, 65, 512, 1024]] = 60, -15, 10, INF, 5, 2.0**-125, 3
    y, level0, level1 = ops.dynamic_dual_level_mx_quant(x, device=device)
    assert_holds(level0, [10, 0, 0.5], np.float32)
    assert_holds(level1[[0, 1, 2, 16, 32]], [1, 0.25, NAN, 2.0**-127, 1], E8M0)
    assert_holds(y[[0, 1, 32, 64, 65, 512, 1024]], [6, -1.5, 4, 0, 0, 0, 6], E2M1)


def test_a_bad_nvfp4_block_does_not_spoil_the_tensor_scale(device):
    x = f32([[5376, -2688], [INF, 1], [1, NAN], [0, 0]])
    y, scale, tensor_scale = ops.nvfp4_quant(x, device=device)
    assert_holds(tensor_scale, 2, np.float32)
    assert_holds(scale, [[448], [NAN], [NAN], [2.0**-6]], E4M3FN)
    assert_holds(y, [[6, -3], [0, 0], [0, 0], [0, 0]], E2M1)
    restored = ops.nvfp4_dequant(y, scale, tensor_scale, device=device)
    assert_holds(restored, [[5376, -2688], [NAN, NAN], [NAN, NAN], [0, 0]], np.float32)


def test_the_nvfp4_tensor_scale_has_a_floor(device):
    assert_holds(ops.nvfp4_quant(f32([0, 0]), device=device).tensor_scale, 2.0**-120, np.float32)


def test_checking_a_large_scale_does_not_copy_it():
    values = np.broadcast_to(np.float32(0.5), (2048, 2048))
    tracemalloc.start()
    try:
        magnitude_check("scale")(values)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 10
    finally:
        tracemalloc.stop()
