"""Products, attention, convolution and pooling, on both sides of every block size."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opyard import ops
from opyard.backends.compiled.products import planning, unfolding
from tests.model_kernels.verified import lengths, random, verified, views
from tests.ops.strategies import quick

pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("rows", "depth", "outputs"),
    [(1, 70, 9), (5, 2102, 50), (33, 66, 801), (100, 40, 130), (2, 0, 3)],
)
def test_linear(dtype, rows, depth, outputs):
    x, weight = random((1, rows, depth), dtype), random((outputs, depth), dtype, 1)
    verified(ops.linear, x, weight, random(outputs, dtype, 2))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@quick
@given(data=st.data(), rows=lengths, depth=lengths, columns=lengths)
def test_matmul_of_any_strides(dtype, data, rows, depth, columns):
    x, y = (
        data.draw(views((2, 1, rows, depth), dtype)),
        data.draw(views((3, depth, columns), dtype)),
    )
    verified(ops.matmul, x, y)


@pytest.mark.parametrize(("left", "right"), [((7,), (7,)), ((7,), (2, 7, 3)), ((2, 3, 7), (7,))])
def test_matmul_of_vectors(left, right):
    verified(ops.matmul, random(left), random(right))


def test_16_bit_weights_are_not_copied():
    x, weight = random((8, 2048), "bfloat16"), random((2048, 2048), "bfloat16")
    ops.linear(x, weight, device="numba")
    tracemalloc.start()
    try:
        ops.linear(x, weight, device="numba")
        assert tracemalloc.get_traced_memory()[1] < weight.nbytes // 4
    finally:
        tracemalloc.stop()


def heads(count, length, width, dtype, seed):
    """As a model passes them: a view with the heads and the positions swapped."""
    return random((2, length, count, width), dtype, seed, scale=1).swapaxes(1, 2)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("queries", "keys"), [(1, 33), (50, 131), (140, 140), (3, 0)])
def test_causal_attention(dtype, queries, keys):
    query, key = heads(6, queries, 24, dtype, 0), heads(2, keys, 24, dtype, 1)
    verified(ops.attention, query, key, heads(2, keys, 20, dtype, 2), causal=True)


@pytest.mark.parametrize("queries", [1, 50])
def test_attention_with_rows_that_see_few_keys_or_none(queries):
    query, key = heads(6, queries, 24, "float32", 0), heads(2, 300, 24, "float32", 1)
    mask = random((2, 6, queries, 300), "bool")
    mask[0, 0], mask[0, 1, :, :200] = False, False
    assert not verified(ops.attention, query, key, key, mask)[0, 0].any()


@settings(quick, max_examples=15)
@given(pairs, pairs, pairs, pairs, st.sampled_from([1, 2]))
def test_convolutions(size, stride, padding, dilation, groups):
    attrs = {"stride": stride, "dilation": dilation, "groups": groups}
    attrs["padding"] = (padding[0] - 1, padding[1] - 1)
    x, weight = random((2, 4, 9, 21)), random((6, 4 // groups, *size), seed=1)
    result = verified(ops.conv2d, x, weight, random(6), **attrs)
    verified(ops.conv2d_transpose, result, weight, random(4), **attrs)
    verified(ops.conv2d_weight_grad, x, result, kernel_size=size, **attrs)


@pytest.mark.parametrize(
    ("shape", "weights", "groups"),
    [((1, 300, 5, 6), (9, 300, 3, 3), 1), ((2, 3, 9, 40), (6, 1, 3, 2), 3)],
    ids=["deep", "depthwise"],
)
def test_convolutions_of_bfloat16(shape, weights, groups):
    x, weight, bias = (random(each, "bfloat16") for each in (shape, weights, weights[0]))
    verified(ops.conv2d, x, weight, bias, padding=1, groups=groups)


@pytest.mark.parametrize("piece_bytes", [2000, 20_000])
def test_convolutions_in_pieces(monkeypatch, piece_bytes):
    monkeypatch.setattr(unfolding, "_PIECE_BYTES", piece_bytes)
    x, weight = (
        random((5, 3, 7, 10 + piece_bytes // 20_000), "float64"),
        random((4, 3, 3, 3), "float64"),
    )
    result = verified(ops.conv2d, x, weight, padding=1)
    verified(ops.conv2d_transpose, result, weight, padding=1)
    verified(ops.conv2d_weight_grad, x, result, kernel_size=3, padding=1)


@settings(quick, max_examples=15)
@given(pairs, pairs, pairs, st.booleans(), st.booleans())
def test_max_pool(size, stride, dilation, pads, ceil_mode):
    x = random((2, 9, 8, 11)).round()
    x[0, 0, 2:5, 3] = np.nan
    padding = (size[0] // 2 * pads, size[1] // 2 * pads)
    attrs = {"stride": stride, "padding": padding, "dilation": dilation, "ceil_mode": ceil_mode}
    verified(ops.max_pool2d, x, kernel_size=size, **attrs)


@pytest.mark.parametrize("order", ["C", "F"])
def test_products_that_go_to_blas(monkeypatch, order):
    monkeypatch.setattr(planning, "_BLAS_SIDE", 257)
    x, weight = random((260, 20)), np.asarray(random((270, 20), seed=1), order=order)
    verified(ops.linear, x, weight, random(270))
    verified(ops.linear, x[0], weight, random(270))
    verified(ops.conv2d, random((2, 2, 17, 17)), random((260, 2, 3, 3)), random(260), padding=1)


@pytest.mark.parametrize("step", [2**31 - 1, 2**63 - 1])
def test_a_window_with_huge_steps(step):
    x, attrs = random((1, 2, 3, 3)), {"stride": step, "dilation": step, "device": "cpu"}
    assert (
        ops.max_pool2d(x, kernel_size=1, **attrs).values.ravel().tolist() == x[0, :, 0, 0].tolist()
    )
    assert ops.conv2d(x, np.ones((1, 2, 1, 1), np.float32), **attrs).item() == x[0, :, 0, 0].sum()
