"""Copies, gathers and scatters, in any layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from opyard.backends.compiled.kernels import indexing
from opyard.registry import Layout
from tests.model_kernels.verified import lengths, random, shapes, verified, views
from tests.ops.strategies import quick


def with_length(shape, axis, length):
    return (*shape[:axis], length, *shape[axis + 1 :])


@quick
@given(st.data(), shapes())
def test_concat(data, shape):
    axis = data.draw(st.integers(0, len(shape) - 1))
    parts = [data.draw(views(with_length(shape, axis, n), "bfloat16")) for n in (shape[axis], 1)]
    verified(
        ops.concat, [parts[0], random(with_length(shape, axis, 0), "bfloat16"), parts[1]], axis=axis
    )


@quick
@given(st.data(), shapes())
def test_strided_update_writes_the_view_and_nothing_else(data, shape):
    view, values = data.draw(views(shape, expands=False)), data.draw(views(shape))
    buffer = view.base.reshape(-1).copy()
    offset = (view.ctypes.data - view.base.ctypes.data) // 4
    strides = [stride // 4 for stride in view.strides]
    verified(ops.strided_update, buffer, values, strides=strides, offset=offset)
    view[...] = values
    assert (buffer == view.base.reshape(-1)).all()
    assert (
        verified(ops.strided_copy, buffer, shape=shape, strides=strides, offset=offset) == values
    ).all()


@quick
@given(st.data(), shapes(most=3), lengths)
def test_gather_and_scatter(data, shape, count):
    axis = data.draw(st.integers(0, len(shape) - 1))
    x, index = data.draw(views(shape)), np.abs(random((2, count), "int32") // 2) % shape[axis]
    values = verified(ops.gather, x, index, axis=axis)
    verified(ops.scatter, x.copy(), index, random(values.shape), axis=axis)
    verified(ops.scatter, x.copy(), index, values, axis=axis, reduce="add")


@quick
@given(st.data(), shapes(most=3), st.booleans())
def test_take_and_put_along_an_axis(data, shape, is_expanded):
    axis = data.draw(st.integers(0, len(shape) - 1))
    x, wanted = random(shape, "int32"), with_length(shape, axis, 20)
    index = np.broadcast_to(
        random((*wanted[:-1], 1) if is_expanded else wanted, "int64") % shape[axis], wanted
    )
    values = verified(ops.take_along_axis, x, index, axis=axis)
    verified(ops.put_along_axis, x, index, values, axis=axis, reduce="add")


def test_the_last_duplicate_wins_in_a_job_that_threads_could_share():
    x, count = np.zeros(4, np.float32), 1 << 18
    ops.scatter(x, np.arange(count) % 4, np.arange(count, dtype=np.float32), device="numba")
    assert x.tolist() == list(range(count - 4, count))


def test_an_index_that_changes_after_its_check_stays_in_bounds():
    guarded, index, out = np.arange(30.0), np.array([-1, 10, 2**62, 3]), np.empty(4)
    run = indexing.take_along_axis(Layout((10,), "float64"), Layout((4,), "int64"), axis=0)
    run(guarded[10:20], index, out)
    assert out.tolist() == [19, 19, 19, 13]


@pytest.mark.parametrize("dtype", ["int8", "int64", "bfloat16"])
def test_full_and_arange(dtype):
    assert verified(ops.full, shape=(3, 70), value=-3, dtype=dtype).dtype == oy.as_dtype(dtype)
    assert verified(ops.arange, count=70, start=100, step=-3, dtype=dtype)[-1] == -107


@pytest.mark.parametrize(
    ("shape", "axes"), [((300, 200), (1, 0)), ((1, 1024, 4, 8), (0, 2, 1, 3))], ids=["2d", "heads"]
)
def test_large_transposed_copies(shape, axes):
    x = random(shape).transpose(axes)
    assert (verified(ops.assign, x) == x).all()
    assert (verified(ops.concat, [x, x]) == np.concatenate([x, x])).all()
