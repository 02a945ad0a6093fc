"""Gradient clipping, above all where the squares leave the range of their dtype."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from opyard.ops.formats import BFLOAT16, FLOAT_FORMATS, FLOATS
from tests.ops import strategies as draws
from tests.ops.compare import as_float64, assert_holds, f32
from tests.ops.strategies import quick


def exact_norm(xs):
    """As a fraction, since it may be past the largest float."""
    squares = sum(Fraction(value) ** 2 for x in xs for value in as_float64(x).ravel().tolist())
    return Fraction(math.isqrt(int(squares * 4**1200)), 2**1200)


@quick
@given(data=st.data())
def test_any_finite_gradients_are_clipped_correctly(device, data):
    dtypes = data.draw(st.lists(st.sampled_from(FLOATS), min_size=1, max_size=3))
    xs = [data.draw(draws.floats(dtype, (7,), finite=True)) for dtype in dtypes]
    limit = data.draw(st.sampled_from([1.0, 1e-3, 1e-42, 1e30, 1e-300, 1e300]))
    clipped, _ = ops.clip_by_global_norm(xs, limit, device=device)
    factor = Fraction(limit) / max(exact_norm(xs), Fraction(limit))
    for x, y in zip(xs, clipped, strict=True):
        spec = FLOAT_FORMATS[x.dtype]
        expected = [float(Fraction(value) * factor) for value in as_float64(x).tolist()]
        assert y.dtype == x.dtype
        rtol = 2.0**-spec.mantissa_bits + 2e-6
        np.testing.assert_allclose(as_float64(y), expected, rtol=rtol, atol=spec.smallest)


@pytest.mark.parametrize(
    ("dtype", "size"),
    [("float32", 2e19), ("float64", 1e200), ("float32", 1e-30), ("float64", 1e-200)],
)
def test_squares_that_overflow_or_underflow(dtype, size, device):
    xs = [np.array([3 * size], dtype), np.array([-4 * size], dtype)]
    clipped, norm = ops.clip_by_global_norm(xs, size, device=device)
    assert type(norm) is float
    np.testing.assert_allclose(norm, 5 * size, rtol=1e-6)
    np.testing.assert_allclose(np.concatenate(clipped), [0.6 * size, -0.8 * size], rtol=1e-6)


def test_a_norm_past_the_largest_float_still_clips(device):
    [clipped], norm = ops.clip_by_global_norm([np.full(4, 1.5e308)], 1.0, device=device)
    assert norm == math.inf
    np.testing.assert_allclose(clipped, 0.5, rtol=1e-13)


@pytest.mark.parametrize("fault", [math.nan, math.inf])
def test_one_bad_gradient_shows_in_every_result(fault, device):
    xs = [np.array([0, 1], np.float16), f32([2, fault])]
    clipped, norm = ops.clip_by_global_norm(xs, 1.0, device=device)
    np.testing.assert_equal(norm, fault)
    assert all(np.isnan(y).all() for y in clipped)


def test_small_gradients_come_back_as_copies(device):
    xs = [f32(0.5), f32([]), f32([0, -0.0])]
    clipped, norm = ops.clip_by_global_norm(xs, 1, device=device)
    assert norm == 0.5
    for x, y in zip(xs, clipped, strict=True):
        assert_holds(y, x, np.float32)
        assert not np.shares_memory(x, y)


def test_no_gradients_and_zero_gradients(device):
    assert ops.clip_by_global_norm([], 1.0, device=device) == ([], 0.0)
    assert_holds(ops.clip_by_norm(f32([0, 0]), 1.0, device=device), [0, 0], np.float32)


@pytest.mark.parametrize("size", [1.0, 1e30])
@pytest.mark.parametrize("chip", ["sim:0", "sim_xpu:0"])
def test_gradients_stay_on_their_device(chip, size):
    xs = [np.full(4096, size, np.float32), np.ones(4096, BFLOAT16), np.ones(4096, np.float16)]
    resident = [oy.to_device(x, chip) for x in xs]
    with oy.use_device(chip, fallback="error"), oy.trace() as log:
        clipped, norm = ops.clip_by_global_norm(resident, 1.0)
    assert log.bytes_copied < 200
    assert all(y.device == chip for y in clipped)
    np.testing.assert_allclose(norm, 64 * math.sqrt(size**2 + 2), rtol=1e-6)
    np.testing.assert_allclose(oy.to_host(clipped[0]), size / norm, rtol=1e-6)


@pytest.mark.parametrize("limit", [np.int8(2), np.array(2.0), BFLOAT16.type(2)], ids=repr)
def test_the_limit_may_be_any_numpy_number(limit):
    assert_holds(ops.clip_by_norm(f32([0, 8]), limit, device="numpy"), [0, 2], np.float32)


@pytest.mark.parametrize(
    ("limit", "error", "words"),
    [
        (math.nan, ValueError, "must be positive, not nan"),
        (10**400, ValueError, "is too large for a float"),
        (np.ones(2), TypeError, "must be a number, not ndarray"),
    ],
    ids=["nan", "huge", "array"],
)
def test_a_limit_that_is_no_float_is_named(limit, error, words):
    with pytest.raises(error, match=f"^clip_by_norm: max_norm {words}"):
        ops.clip_by_norm(f32([0, 8]), limit)


def test_a_long_list_gets_results_that_do_not_overlap():
    rng = np.random.default_rng(0)
    kinds = [((1 << 21,), ">f8"), ((3, 5), "f2"), ((0, 2), "f4"), ((), "f4"), ((2049, 2049), "f4")]
    xs = [np.asarray(rng.standard_normal(shape)).astype(dtype).T for shape, dtype in kinds]
    clipped, norm = ops.clip_by_global_norm(xs, 1.0)
    for x, result in zip(xs, clipped, strict=True):
        np.testing.assert_array_equal(result, ops.multiply(x, 1 / norm), strict=True)
