"""Sums against exact arithmetic."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opyard import ops
from opyard.ops.formats import BFLOAT16, FLOAT64, FLOATS
from tests.ops import strategies as draws
from tests.ops.compare import as_float64, assert_holds, f32, name_of
from tests.ops.strategies import quick

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=name_of)


def tolerance(dtype):
    return 1e-13 if dtype == FLOAT64 else 1e-6


def moderate(data, dtype):
    """Data whose sums and squares neither overflow nor underflow."""
    shape = data.draw(draws.shapes(most=4))
    values = data.draw(draws.generators).standard_normal(shape) * 100
    return data.draw(draws.laid_out(np.asarray(values).astype(dtype)))


@every_float
@quick
@given(data=st.data())
def test_reduce_sum_along_any_axes(dtype, device, data):
    x = moderate(data, dtype)
    axes = tuple(axis for axis in range(x.ndim) if data.draw(st.booleans()))
    attrs = {"axis": axes, "keepdims": data.draw(st.booleans())}
    total = ops.reduce_sum(x, **attrs, device=device)
    wide = as_float64(x).astype(np.longdouble)
    assert (total.shape, total.itemsize) == (wide.sum(**attrs).shape, max(dtype.itemsize, 4))
    assert (abs(total - wide.sum(**attrs)) <= abs(wide).sum(**attrs) * tolerance(dtype)).all()


@every_float
@quick
@given(data=st.data())
def test_squared_l2_norm(dtype, device, data):
    x = moderate(data, dtype)
    exact = math.fsum(as_float64(x).ravel() ** 2)
    norm = ops.squared_l2_norm(x, device=device)
    assert norm.shape == (1,)
    assert abs(norm.item() - exact) <= exact * tolerance(dtype)


@every_float
def test_long_sums_do_not_drift(dtype, device):
    x = np.full((1 << 20, 2), 0.1, dtype)
    tenth = float(x[0, 0])
    for total, exact in (
        (ops.reduce_sum(x, device=device), tenth * x.size),
        (ops.reduce_sum(x, axis=0, device=device), tenth * len(x)),
        (ops.squared_l2_norm(x, device=device), tenth * tenth * x.size),
    ):
        np.testing.assert_allclose(as_float64(total), exact, rtol=tolerance(dtype))


def test_a_thousand_bfloat16_ones(device):
    assert_holds(ops.reduce_sum(np.ones(1000, BFLOAT16), device=device), 1000, np.float32)


@pytest.mark.parametrize(("dtype", "big"), [(np.float32, 2.0**127), (np.float64, 2.0**1023)])
def test_a_partial_sum_may_overflow_where_the_whole_does_not(dtype, big, device):
    x = np.repeat(np.array([big, -big], dtype), [101, 100])
    assert_holds(ops.reduce_sum(x, device=device), big, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_and_nan_reach_the_sum(dtype, device):
    x = np.array([[1, np.inf, 2], [np.inf, 1, -np.inf], [1, 2, np.nan]], dtype)
    assert_holds(ops.reduce_sum(x, axis=1, device=device), [np.inf, np.nan, np.nan], dtype)
    assert_holds(ops.reduce_sum(x, axis=0, device=device), [np.inf, np.inf, np.nan], dtype)
    assert_holds(ops.squared_l2_norm(x[1], device=device), [np.inf], dtype)


def test_a_float64_norm_widens_before_squaring(device):
    x = f32([2.0**100])
    assert_holds(ops.squared_l2_norm(x, device=device), [np.inf], np.float32)
    assert_holds(ops.squared_l2_norm(x, dtype="float64", device=device), [2.0**200], np.float64)


def test_abs_max_of_nan_anywhere_and_of_nothing(device):
    x = f32([[1, -3], [5, np.nan], [-0.0, -0.0]])
    assert_holds(ops.abs_max(x, axis=-1, device=device), [3, np.nan, 0], np.float32)
    assert_holds(ops.abs_max(x[:0], axis=0, device=device), [0, 0], np.float32)
