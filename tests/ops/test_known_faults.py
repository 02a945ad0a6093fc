"""Kinds of fault that other projects shipped, each with the right value and its public report."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

from opyard import ops
from tests.ops.compare import assert_holds, f32


def test_ties_go_to_even_before_the_zero_point_is_added(device):  # sonos/tract#2850
    x = f32([0.125, 0.375, 0.625, -0.125, -0.625])
    assert_holds(ops.quantize_affine(x, 0.25, np.int8(3), device=device), [3, 5, 5, 3, 1], np.int8)


def test_nan_becomes_the_zero_point(device):  # pytorch#153340
    y = ops.quantize_affine(f32([np.nan, 1]), 1, np.int8(5), device=device)
    assert_holds(y, [5, 6], np.int8)


def test_blocks_of_a_vector_share_a_scale(device):  # onnxruntime#32730
    codes = np.array([1, 2, 3, 4, 5], np.int8)
    x = ops.dequantize_affine(codes, [1, 10, 100], axis=0, block_size=2, device=device)
    assert_holds(x, [1, 2, 30, 40, 500], np.float32)


def test_fp8_overflow_saturates(device):  # ml_dtypes#260
    y = ops.cast(f32([460, 470, -9000, np.inf]), dtype=float8_e4m3fn, device=device)
    assert_holds(y, [448, 448, -448, 448], float8_e4m3fn)


def test_the_encoder_keeps_subnormals_and_sticky_bits(device):  # tt-metal#51971
    x = f32([2**-10, 2**-10 * (1 + 2**-20), 3 * 2**-10, 5 * 2**-9, 1.125])
    y = ops.cast(x, dtype=float8_e4m3fn, device=device)
    assert y.view(np.uint8).tolist() == [0, 1, 2, 5, 57]


def test_a_zero_block_does_not_divide_zero_by_zero(device):  # pytorch/ao#4713
    x = f32([[0, 0], [7, -3.5]])
    y, scale = ops.dynamic_block_quant(x, dst_type=float8_e4m3fn, device=device)
    assert_holds(y, [[0, 0], [448, -224]], float8_e4m3fn)
    assert_holds(scale, [[0], [1 / 64]], np.float32)


def test_strided_input_is_not_scrambled(device):  # FBGEMM#2919
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    y = ops.quantize_affine(x, 0.5, dtype="int8", device=device)
    assert_holds(y, [[0, 6], [2, 8], [4, 10]], np.int8)


def test_an_empty_group_and_no_rows(device):  # TransformerEngine#2779
    attrs = {"dst_type": float8_e4m3fn, "row_block_size": 2, "col_block_size": 2, "device": device}
    x = f32([[7, -3.5], [14, 7], [28, 0]])
    y, scale = ops.grouped_dynamic_block_quant(x, [2, 2, 3], **attrs)
    assert_holds(y, [[224, -112], [448, 224], [448, 0]], float8_e4m3fn)
    assert_holds(scale, [[1 / 32], [1], [1], [1 / 16]], np.float32)

    y, scale = ops.grouped_dynamic_block_quant(np.zeros((0, 4), np.float32), [0, 0], **attrs)
    assert_holds(y, np.zeros((0, 4)), float8_e4m3fn)
    assert_holds(scale, np.ones((2, 2)), np.float32)


def test_0d_operands_and_two_way_broadcasts(device):  # pytorch2.0_ttnn#64
    assert_holds(ops.logical_and(f32(2), f32([0, 1]), device=device), [0, 1], bool)
    y = ops.logical_xor(f32([[1], [0]]), f32([[1, 0]]), device=device)
    assert_holds(y, [[0, 1], [1, 0]], bool)


@pytest.mark.slow
def test_offsets_past_32_bits_do_not_wrap(device):  # unsloth#6830
    x = np.zeros((65537, 32768), np.int8)
    x[-1, ::3] = 1
    y = ops.logical_not(x, device=device)
    assert np.array_equal(y[-1], x[-1] == 0)
    assert y[0].all()


def test_a_float16_norm_does_not_overflow(device):  # fairscale#263
    norm = ops.squared_l2_norm(np.array([200, 200], np.float16), device=device)
    assert_holds(norm, [80000], np.float32)
