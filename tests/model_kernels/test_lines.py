"""Reductions, softmax and the norms, along any axis of any layout."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from tests.model_kernels.verified import random, shapes, verified, views
from tests.ops.compare import assert_same_bits, outputs_of
from tests.ops.strategies import quick

few = settings(quick, max_examples=12)
LENGTHS = [1, 7, 64, 197, 4096, 4099]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("softmax", "float32"), ("argmax", "float32"), ("cumsum", "int16")],
)
@few
@given(data=st.data(), shape=shapes(most=3))
def test_along_one_axis(name, dtype, data, shape):
    axis = data.draw(st.integers(0, len(shape) - 1))
    verified(getattr(ops, name), data.draw(views(shape, dtype)), axis=axis)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("reduce_min", "uint8"), ("reduce_sum", "int32"), ("moments", "float32")],
)
@few
@given(data=st.data(), shape=shapes(most=4))
def test_along_several_axes(name, dtype, data, shape):
    axes = data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))
    verified(getattr(ops, name), data.draw(views(shape, dtype)), axis=tuple(axes))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "rms_norm", "layer_norm"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_short_odd_and_long_rows(name, dtype):
    for length in LENGTHS:
        vectors = {"rms_norm": 1, "layer_norm": 2}.get(name, 0)
        others = [random(length, dtype, seed) for seed in range(vectors)]
        verified(getattr(ops, name), random((1 if length < 4 else 3, length), dtype), *others)


def test_softmax_of_masked_and_spoilt_rows():
    x = random((5, 70))
    x[0, 1:], x[1], x[2, 69], x[3, 0], x[4, ::2] = -np.inf, -np.inf, np.nan, np.inf, -3e38
    result = verified(ops.softmax, x)
    assert result[0].tolist() == [1] + [0] * 69
    assert np.isnan(result[1:4]).all()


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_norms_of_rows_whose_squares_leave_float32(scale):
    x, ones = random((2, 70), scale=scale), np.ones(70, np.float32)
    assert abs(verified(ops.rms_norm, x, ones, epsilon=0)).max() > 1
    assert abs(verified(ops.layer_norm, x, ones, ones, epsilon=0)).max() > 1


@pytest.mark.parametrize("mean", [2.9, 3.1, 1e6])
def test_a_large_mean_does_not_spoil_the_variance(mean):
    x, ones = random((20, 300), scale=1) + np.float32(mean), np.ones(300, np.float32)
    assert np.allclose(verified(ops.layer_norm, x, ones, ones).std(1), 1, rtol=1e-4)
    assert np.allclose(verified(ops.moments, x, axis=1).variance, x.astype(float).var(1), rtol=1e-6)


def test_the_first_of_equal_extremes_and_of_nans_is_found():
    x = np.zeros((2, 200), np.float32)
    x[0, [70, 130, 199]], x[1, [3, 150, 190]] = 5, [9, np.nan, np.nan]
    assert verified(ops.argmax, x).tolist() == [70, 150]


@pytest.mark.parametrize("largest", [True, False])
def test_topk_with_ties_and_nans(largest):
    x = random((3, 200)).round()
    x[1, ::7], x[2] = np.nan, np.arange(200)
    for k in (0, 1, 50):
        verified(ops.topk, x, k=k, largest=largest)


@pytest.mark.parametrize("shape", [(2, 3, 7, 7), (5, 70)])
def test_batch_norm(shape):
    mean, variance, weight, bias = (random(shape[1], seed=seed) for seed in range(4))
    verified(ops.batch_norm, random(shape), mean, abs(variance), weight, bias)


def test_adamw():
    param, grad, first, second = (random((3, 70), seed=seed) for seed in range(4))
    verified(ops.adamw, param, grad, first, abs(second), step=3)


@pytest.mark.parametrize("name", ["reduce_mean", "reduce_max", "moments", "softmax"])
def test_threads_never_change_a_result(name):
    x, results = random((3, 100_003)), []
    try:
        for threads in (1, 3):
            oy.set_num_threads(threads)
            results.append(outputs_of(verified(getattr(ops, name), x)))
    finally:
        oy.set_num_threads(None)
    for first, second in zip(*results, strict=True):
        assert_same_bits(first, second)
