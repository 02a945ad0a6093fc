"""Views behave alike on the host and on devices, whether or not the runtime takes them."""

from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from opyard.registry.core.strides import overlaps_itself, reshaped, views_overlap
from tests.registry.runtimes import ToyRuntime, registered_toy

MEMORY = np.arange(96, dtype=np.float32)


@st.composite
def views(draw):
    """The shape, strides and offset of a view of MEMORY, which may overlap itself."""
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    strides = [4 * draw(st.integers(-7, 7)) for _ in shape]
    return tuple(shape), tuple(strides), 4 * draw(st.integers(45, 50))


def on_host(shape, strides, offset, memory=MEMORY):
    return np.ndarray(shape, np.float32, memory, offset, strides)


def quick(test):
    return settings(derandomize=True, deadline=None, max_examples=60)(test)


@pytest.fixture(scope="module", params=["numpy", "sim", "toy", "bare"])
def device(request):
    with registered_toy("toy", "numpy"), registered_toy("bare"):
        yield request.param


@quick
@given(view=views())
def test_a_view_is_read_as_numpy_reads_it(device, view):
    expected, array = on_host(*view), oy.as_strided(oy.to_device(MEMORY, device), *view)
    with oy.use_device(fallback="allow"):
        np.testing.assert_array_equal(oy.to_host(array), expected, strict=True)
        np.testing.assert_array_equal(oy.to_host(array.transpose()), expected.T)
        np.testing.assert_array_equal(oy.to_host(array.reshape(-1)), expected.reshape(-1))
        assert oy.to_host(ops.logical_not(array)).tolist() == (expected == 0).tolist()


@quick
@given(view=views())
def test_a_view_is_written_as_numpy_writes_it(device, view):
    memory, expected = oy.to_device(MEMORY, device), MEMORY.copy()
    array, target = oy.as_strided(memory, *view), on_host(*view, expected)
    with oy.use_device(fallback="allow"):
        if np.unique(target).size < target.size:
            with pytest.raises(ValueError, match=r"^multiply: out overlaps itself"):
                ops.multiply(array, array, out=array)
        else:
            assert ops.multiply(array, array, out=array) is array
            target *= target
    np.testing.assert_array_equal(oy.to_host(memory), expected)


def test_copy_moves_values_between_any_two_places(device):
    memory, received = oy.to_device(np.zeros(7, np.uint8), device), np.ones(6, np.int16)
    view = oy.as_strided(memory, (2,), (4,), 0, "int16")
    with oy.use_device(fallback="allow"):
        oy.copy(np.int16([258, -1]), view)
        oy.copy(view, received[::3])
    assert oy.to_host(memory).tolist() == [2, 1, 0, 0, 255, 255, 0]
    assert received.tolist() == [258, 1, 1, -1, 1, 1]


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (((97,), (4,), 0), "covers bytes 0 to 388"),
        (((2,), (-4,), 0), "covers bytes -4 to 4"),
        (((2,), (6,), 0), "not aligned"),
        (((2,), (4,), 2), "not aligned"),
        (((2, 2), (4,), 0), "differ in length"),
    ],
)
def test_a_view_outside_the_array_is_refused(device, view, message):
    with pytest.raises(ValueError, match=f"^as_strided: .*{message}"):
        oy.as_strided(oy.to_device(MEMORY, device), *view)


def test_a_view_of_a_view_counts_from_its_first_element(device):
    backwards = oy.as_strided(oy.to_device(MEMORY, device), (5,), (-8,), 40)
    assert oy.to_host(oy.as_strided(backwards, (2,), (4,), -8)).tolist() == [8, 9]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(views(), views(), st.permutations([1, 2, 3, -1]))
def test_the_arithmetic_of_views_agrees_with_numpy(first, second, wanted):
    arrays = on_host(*first), on_host(*second)
    ours, other = (oy.Layout(x.shape, x.dtype, x.strides) for x in arrays)
    assert overlaps_itself(ours) == (np.unique(arrays[0]).size < ours.size)
    assert views_overlap(ours, first[2], other, second[2]) == np.shares_memory(*arrays)
    if ours.size and ours.size % 6 == 0:
        expected = arrays[0].reshape(wanted)
        layout = reshaped(ours, expected.shape)
        assert (layout is not None) == np.shares_memory(expected, MEMORY)
        if layout:
            assert on_host(layout.shape, layout.strides, first[2]).tolist() == expected.tolist()


def test_a_staged_kernel_on_a_device_is_told_the_layout_that_it_will_get(leaky):
    def prepare(x):
        assert x.contiguous
        return lambda x, out: np.copyto(out, x)

    matrix = MEMORY.reshape(8, 12)
    with registered_toy("staging", "numpy"):
        oy.register_kernel(leaky, "staging", "float32", prepare, staged=True)
        for array in (matrix.T, oy.to_device(matrix, "staging").transpose()):
            assert oy.to_host(leaky(array, device="staging")).tolist() == matrix.T.tolist()


def test_a_view_keeps_the_byte_order_of_its_array():
    assert oy.as_strided(MEMORY.astype(">f4"), (2,), (8,), 4).tolist() == [1, 3]


@pytest.mark.parametrize(
    "array", [np.array([1, 2], object), np.zeros(2, [("a", object)]), np.ma.array([1, 2], mask=1)]
)
def test_only_plain_numbers_can_be_viewed(array):
    with pytest.raises(TypeError, match=r"^as_strided: the array"):
        oy.as_strided(array, (2,), (8,), dtype="int64")


@pytest.mark.parametrize("axes", [None, np.array([1, 0]), range(1, -1, -1)])
def test_transpose_takes_its_axes_as_numpy_does(device, axes):
    assert oy.to_device(MEMORY, device).reshape(8, 12).transpose(axes).strides == (4, 48)


def test_a_staged_kernel_gets_the_layout_of_an_input_that_had_to_be_copied():
    @oy.define_op(in_place="total")
    def accumulate(total, values):
        return total

    @oy.register_kernel(accumulate, "sim", "float32", staged=True, views=True)
    def prepare(total, values):
        strides = total.strides, values.strides

        def run(total, values):
            assert (total.strides, values.strides) == strides
            total += values

        return run

    memory = oy.to_device(MEMORY[:4], "sim")
    accumulate(oy.as_strided(memory, (2,), (8,)), oy.as_strided(memory, (2,), (8,), 4))
    assert oy.to_host(memory).tolist() == [1, 1, 5, 3]


class ThreadSafeRuntime(ToyRuntime):
    running = Lock()

    def synchronize(self, device):
        with self.running:
            super().synchronize(device)


def test_threads_that_write_different_rows_by_fallback_lose_nothing():
    rows, width, steps = 4, 1 << 14, 25  # NumPy lets other threads run while it copies this much.

    def count(index):
        row = oy.as_strided(table, (width,), (4,), 4 * width * index)
        with oy.use_device(fallback="allow"):
            for _ in range(steps):
                ops.add(row, 1.0, out=row)

    with oy.register_backend("shared", runtime=ThreadSafeRuntime()):
        table = oy.to_device(np.zeros((rows, width), np.float32), "shared")
        with ThreadPoolExecutor(rows) as pool:
            list(pool.map(count, range(rows)))
        np.testing.assert_array_equal(oy.to_host(table), steps)


def test_a_write_by_fallback_leaves_nothing_queued_for_another_stream_to_undo():
    runtime = ToyRuntime()
    with oy.register_backend("shared", runtime=runtime), oy.use_device(fallback="allow"):
        table = oy.to_device(np.zeros(4, np.float32), "shared")
        oy.copy(np.float32([1, 2]), oy.as_strided(table, (2,), (4,)))
        assert runtime.queue == []
        assert oy.to_host(table).tolist() == [1, 2, 0, 0]
