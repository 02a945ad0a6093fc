"""`scaled_matmul` beside the dequantizers and a float64 product, on every back end."""

import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from tests.model_kernels.verified import random, verified

W = random((70, 192), seed=1)


def blocks(dst_type, rows, columns):
    sizes = {"row_block_size": rows, "col_block_size": columns}
    y, scale = ops.dynamic_block_quant(W, dst_type=dst_type, **sizes, device="numpy")
    decoded = ops.block_dequant(y, scale, **sizes, device="numpy")
    return decoded, (y, scale), {"block_size": (rows, columns)}


def microscaled(dst_type, packed=False):
    tensors = ops.dynamic_mx_quant(W, dst_type=dst_type, packed=packed, device="numpy")
    decoded = ops.mx_dequant(*tensors, packed=packed, device="numpy")
    return decoded, tensors, {"block_size": (1, 32), "packed": packed}


def nvfp4():
    tensors = ops.nvfp4_quant(W, packed=True, device="numpy")
    decoded = ops.nvfp4_dequant(*tensors, packed=True, device="numpy")
    return decoded, tensors, {"block_size": (1, 16), "packed": True}


def int4():
    scale = np.abs(random((70, 3))) + 0.1
    zero_point = (random((70, 3), "int8") // 32).astype(oy.as_dtype("int4"))
    options = {"axis": 1, "block_size": 64, "device": "numpy"}
    y = ops.quantize_affine(W, scale, zero_point, **options)
    decoded = ops.dequantize_affine(y, scale, zero_point, **options)
    tensors = (ops.pack_nibbles(y, device="numpy"), scale, None, zero_point)
    return decoded, tensors, {"block_size": (1, 64), "packed": True, "code_dtype": "int4"}


FORMATS = {
    "fp8-block": lambda: blocks("float8_e4m3fn", 32, 128),
    "int8": lambda: blocks("int8", 1, 192),
    "hifloat8": lambda: blocks("hifloat8", 3, 7),
    "mxfp8": lambda: microscaled("float8_e4m3fn"),
    "mxfp4": lambda: microscaled("float4_e2m1fn", packed=True),
    "mxfp4-unpacked": lambda: microscaled("float4_e2m1fn"),
    "nvfp4": nvfp4,
    "int4": int4,
}


def on_device(device, *tensors, **attrs):
    if device != "sim_primitives":
        return ops.scaled_matmul(*tensors, **attrs, device=device)
    moved = [x if x is None else oy.to_device(x, device) for x in tensors]
    with oy.use_device(fallback="error"):
        return oy.to_host(ops.scaled_matmul(*moved, **attrs))


@pytest.mark.parametrize("device", ["numpy", "numba", "sim_primitives"])
@pytest.mark.parametrize("name", FORMATS)
def test_the_quantizers_results_multiply_as_their_decoded_values(name, device):
    decoded, tensors, attrs = FORMATS[name]()
    for shape in [(192,), (3, 7, 192)]:
        x = random(shape, "bfloat16")
        wide = x.astype(np.float64)
        found = on_device(device, x, *tensors, **attrs, dtype="float32")
        assert (np.abs(found - wide @ decoded.T) <= 1e-6 * (np.abs(wide) @ np.abs(decoded).T)).all()


@pytest.mark.parametrize("device", ["numpy", "numba", "sim_primitives"])
def test_groups_with_scaled_x_a_bias_and_packed_words(device):
    codes, scale = random((3, 5, 64), "int8") >> 4, np.abs(random((3, 5, 2), "bfloat16"))
    # compressed-tensors stores each code plus 8, the first in the lowest bits of a word.
    shifted = (codes + 8).astype(np.uint32).reshape(3, 5, 8, 8) << np.arange(0, 32, 4, "uint32")
    words = shifted.sum(-1, dtype=np.uint32).view(np.int32)
    x, x_scale, bias = random((4, 64), "int8"), np.abs(random((4, 2))), random((3, 5))
    factors, counts, expert = np.float32([2, 3, 5]), np.int64([1, 0, 3]), [0, 2, 2, 2]
    weights = codes * scale.astype(np.float64).repeat(32, -1) * factors[:, None, None]
    wanted = np.einsum("mk,mnk->mn", x * x_scale.repeat(32, -1), weights[expert]) + bias[expert]
    tensors = (x, words, scale, factors, None, bias, x_scale, counts)
    found = on_device(device, *tensors, block_size=(1, 32), packed=True, group_list_type=1)
    np.testing.assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("rows", [1, 20])
def test_every_fp8_code_is_decoded_and_nan_stays_in_its_column(rows):
    codes = np.zeros((256, 32), np.uint8)
    codes[np.arange(256), np.arange(256) % 32] = np.arange(256)
    w, x = codes.view(oy.as_dtype("float8_e4m3fn")), np.ones((rows, 32), oy.as_dtype("bfloat16"))
    found = verified(ops.scaled_matmul, x, w, 0.5, block_size=(256, 32), dtype="float32")
    np.testing.assert_array_equal(found[-1], w.astype(np.float32).sum(1) / 2)


@settings(max_examples=25)
@given(
    st.sampled_from([1, 7, 16, 17, 41]),
    st.integers(1, 100),
    st.sampled_from([2, 30, 98, 2082]),
    st.sampled_from([(1, 16), (5, 64), (2, 5), (1, 4096)]),
)
def test_short_blocks_and_a_single_zero_point(rows, outputs, depth, block):
    w = random((outputs, depth // 2), "uint8")
    scale = random((-(-outputs // block[0]), -(-depth // block[1])), "float16")
    attrs = {"block_size": block, "packed": True, "code_dtype": "uint4", "zero_point": 8}
    found = verified(ops.scaled_matmul, random((rows, depth), "bfloat16"), w, scale, **attrs)
    assert found.shape == (rows, outputs)


def test_the_bound_refuses_weights_that_are_rounded_to_bfloat16():
    decoded, tensors, attrs = FORMATS["int8"]()
    rounded = decoded.astype(oy.as_dtype("bfloat16")).astype(np.float32)
    backend = oy.Backend("rounding")
    backend.kernel(ops.scaled_matmul, ["float32"])(lambda x, *_, **__: x @ rounded.T)
    oy.register_backend(backend)
    with oy.use_device("rounding", verify=True), pytest.raises(oy.VerificationError):
        ops.scaled_matmul(random((2, 192)), *tensors, **attrs)


@pytest.mark.parametrize("rows", [1, 20])
def test_the_weights_are_never_held_decoded(rows):
    w, scale = random((4096, 2048), "uint8"), np.full((4096, 128), 127, np.uint8)
    x, attrs = random((rows, 4096), "bfloat16"), {"block_size": (1, 32), "packed": True}
    ops.scaled_matmul(x, w, scale, **attrs)
    tracemalloc.start()
    try:
        ops.scaled_matmul(x, w, scale, **attrs)
        assert tracemalloc.get_traced_memory()[1] < (1 + oy.get_num_threads()) * 2**20
    finally:
        tracemalloc.stop()


CODES, SCALES = np.zeros((4, 64), np.int8), np.ones((4, 2), np.float32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": CODES.T}, "w must have shape (N, 64)"),
        ({"w": CODES[:, :32].view(np.uint8)}, "pass packed=True"),
        ({"w": CODES[None]}, "needs a group_list"),
        ({"w": CODES.astype(np.float32)}, "w with packed=False must"),
        ({"w_scale": SCALES.T}, "w_scale must have shape (4, 2)"),
        ({"w_scale": 1.0}, "w_scale must have shape (4, 2)"),
        ({"block_size": 32}, "block_size must be (rows, columns)"),
        ({"block_size": (1, 0)}, "block_size"),
        ({"code_dtype": "int4"}, "code_dtype"),
        ({"zero_point": CODES}, "zero_point must have shape (4, 2)"),
        ({"x": CODES}, "x without x_scale"),
        ({"x": CODES, "x_scale": SCALES[:, 0]}, "x_scale must have shape (4, 2)"),
        ({"tensor_scale": [1.0, 2.0]}, "tensor_scale"),
        ({"bias": SCALES[0]}, "bias must have shape (4,)"),
        ({"w": CODES[None], "group_list": [2]}, "must cover all 3 rows"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"x": random((3, 64)), "w": CODES, "w_scale": SCALES, "block_size": (1, 32)}
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        ops.scaled_matmul(**arguments | change)
