"""The elementwise kernels, over the whole range of float32 and in any layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from opyard.ops.elementwise import ROWS
from tests.model_kernels.verified import random, shapes, verified, views
from tests.ops.compare import every_pattern
from tests.ops.strategies import quick

FUNCTIONS = [name for name, row in ROWS.items() if row.ulps and row.arity == 1]
EDGES = [0.0, 1e-45, 1e-38, 0.5, 1.0, 2.0, 3.0, 88.72, 103.9, 2.0**24 + 2, 3e38, np.inf, np.nan]


def whole_range(dtype):
    """Bit patterns of every kind, the numbers that models meet, and the edges."""
    patterns = random(1 << 14, f"uint{8 * np.dtype(dtype).itemsize}").view(dtype)
    edges = np.array(EDGES, dtype)
    return np.concatenate(
        [patterns, random(1 << 14, dtype), random(999, dtype, 1, 50), edges, -edges]
    )


def test_every_row_has_a_kernel_for_each_of_its_dtypes():
    found = {(kernel.op, kernel.dtype) for kernel in oy.kernels(backend="numba")}
    assert {(name, dtype) for name, row in ROWS.items() for dtype in row.dtypes} <= found


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_functions_are_accurate_over_the_whole_range(name, dtype):
    verified(getattr(ops, name), whole_range(dtype))


@pytest.mark.parametrize("name", ["silu", "tanh"])
def test_functions_are_accurate_for_every_bfloat16(name):
    verified(getattr(ops, name), every_pattern("bfloat16"))


@pytest.mark.parametrize("name", ["pow", "floor_divide", "remainder", "maximum"])
def test_pairs_of_edges(name):
    edges = np.array([*EDGES, *np.negative(EDGES), *random(20)], np.float32)
    verified(getattr(ops, name), edges[:, None], edges)


@pytest.mark.parametrize("name", ["pow", "floor_divide", "remainder", "less_than"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_pair_of_bytes(name, dtype):
    x = np.arange(256).astype(dtype)
    verified(getattr(ops, name), x[:, None], x[1:])


def test_an_element_does_not_depend_on_its_neighbours():
    x, y = random(100), np.full(100, 2, np.float32)
    huge, mixed = x.copy(), y.copy()
    huge[::5], mixed[::5] = 1e30, 3
    kept = np.arange(100) % 5 > 0
    assert (verified(ops.sin, huge) == verified(ops.sin, x))[kept].all()
    assert (verified(ops.pow, x, mixed) == verified(ops.pow, x, y))[kept].all()


@quick
@given(st.data(), shapes())
def test_any_rank_and_strides(data, shape):
    verified(ops.subtract, data.draw(views(shape)), data.draw(views(shape[1:])))


def test_a_view_of_five_axes_is_read_in_place():
    x = np.broadcast_to(random((2, 40, 3, 1, 64), "bfloat16"), (2, 40, 3, 4, 64))
    verified(ops.multiply, x.transpose(0, 2, 3, 1, 4), random((40, 64), "bfloat16"))


def test_bool_is_true_whatever_its_byte():
    x, y = np.array([[2, 0, 255, 1], [1, 0, 4, 0]], np.uint8).view(bool)
    assert ops.equal(x, y, device="numba").tolist() == [True, True, True, False]
    assert ops.where(x, 1.0, np.zeros(4), device="numba").tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "int64", "uint64"])
def test_casts_to_and_from_integers(dtype):
    verified(ops.cast, whole_range("float32"), dtype=dtype)
    verified(ops.cast, random(999, dtype), dtype="bfloat16")
