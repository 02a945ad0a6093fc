"""Each kind of loop on a memory-mapped file, and on more than 2^31 elements."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.ops.compare import DEVICES, assert_same_bits, outputs_of

# Only these last rows are not zero, so the end of each result can be had from them alone.
TAIL = 32


def ramp(length, dtype="float32"):
    """Powers of two that repeat every TAIL entries."""
    return (2.0 ** (np.arange(length) % TAIL // 8)).astype(dtype)


def block_scales(x, rows, columns, dtype="float32"):
    row = ramp(x.shape[1] // columns, dtype)
    return np.broadcast_to(row, (x.shape[0] // rows, len(row))).copy()


LOOPS = {
    "logical": ("int8", lambda x: ops.logical_xor(x, ramp(x.shape[1]) > 1)),
    "logical_not": ("float8_e4m3fn", ops.logical_not),
    "cast": ("float8_e4m3fn", lambda x: ops.cast(x, dtype="float8_e5m2")),
    "multiply": ("bfloat16", lambda x: ops.multiply(x, x)),
    "norm": ("bfloat16", ops.squared_l2_norm),
    "norm_grad": ("float16", lambda x: ops.squared_l2_norm_grad(x, 3.0)),
    "row_sums": ("float16", lambda x: ops.reduce_sum(x, axis=1)),
    "column_sums": ("float16", lambda x: ops.reduce_sum(x, axis=0)),
    "maximum": ("bfloat16", ops.abs_max),
    "linear": (
        "bfloat16",
        lambda x: ops.quantize_linear(x, ramp(len(x)), quant_axis=0, dtype="int8"),
    ),
    "linear_train": ("bfloat16", lambda x: ops.quantize_linear_train(x, dtype="int8")),
    "linear_inverse": ("int8", lambda x: ops.dequantize_linear(x, 3.0, dtype="float16")),
    "affine": (
        "float16",
        lambda x: ops.quantize_affine(x, ramp(x.shape[1]), axis=1, dtype="int8"),
    ),
    "affine_inverse": (
        "int8",
        lambda x: ops.dequantize_affine(
            x, block_scales(x, 1, 64, "float16"), axis=1, block_size=64
        ),
    ),
    "block": ("bfloat16", ops.dynamic_block_quant),
    "square_block": ("bfloat16", lambda x: ops.dynamic_block_quant(x, row_block_size=TAIL)),
    "grouped_block": ("bfloat16", lambda x: ops.grouped_dynamic_block_quant(x, [len(x)])),
    "block_inverse": (
        "float8_e4m3fn",
        lambda x: ops.block_dequant(
            x, block_scales(x, 1, 128), row_block_size=1, col_block_size=128, dtype="bfloat16"
        ),
    ),
    "mx": ("bfloat16", lambda x: ops.dynamic_mx_quant(x, packed=True)),
    "mx_both_axes": ("bfloat16", ops.dynamic_mx_quant_with_dual_axis),
    "mx_two_levels": ("bfloat16", ops.dynamic_dual_level_mx_quant),
    "mx_inverse": (
        "float8_e4m3fn",
        lambda x: ops.mx_dequant(x, block_scales(x, 1, 32, "float8_e8m0fnu"), dtype="bfloat16"),
    ),
    "nvfp4": ("bfloat16", ops.nvfp4_quant),
    "nvfp4_inverse": (
        "float4_e2m1fn",
        lambda x: ops.nvfp4_dequant(
            x, block_scales(x, 1, 16, "float8_e4m3fn"), 0.5, dtype="bfloat16"
        ),
    ),
}


def fill_tail(x):
    # Small integers, whose sums are exact in any order.
    x[-TAIL:] = np.random.default_rng(0).integers(-3, 4, (TAIL, x.shape[1])).astype(np.float32)


def assert_tail_is_right(loop, x, device):
    with oy.use_device(device):
        results = outputs_of(loop(x))
    with oy.use_device("numpy"):
        expected = outputs_of(loop(np.array(x[-TAIL:])))
    for result, wanted in zip(results, map(np.atleast_1d, expected), strict=True):
        assert_same_bits(np.atleast_1d(result)[-len(wanted) :], wanted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LOOPS)
def test_a_read_only_mapped_file_at_an_odd_offset(tmp_path, name, device):
    dtype, loop = LOOPS[name]
    values = np.zeros((2 * TAIL, 1024), dtype)
    fill_tail(values)
    (tmp_path / "data").write_bytes(b"odd" + values.tobytes())
    mapped = np.memmap(tmp_path / "data", values.dtype, "r", offset=3, shape=values.shape)
    assert_tail_is_right(loop, mapped, device)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "device", "step"),
    [
        *[(name, "numba", 1) for name in LOOPS],
        *[(name, "numba", 2) for name in ("cast", "row_sums", "block")],
        *[("logical", device, 1) for device in ("numpy", "sim:0")],
        ("linear_inverse", "numpy", 1),
    ],
)
def test_the_last_rows_of_a_huge_array_are_right(name, device, step):
    dtype, loop = LOOPS[name]
    # Zeros that are never written take no memory.
    memory = np.zeros((2**16 + TAIL, 2**15 * step), f"u{np.dtype(dtype).itemsize}")
    x = memory.view(dtype)[:, ::step]
    fill_tail(x)
    assert_tail_is_right(loop, x, device)
