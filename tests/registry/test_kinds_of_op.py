"""Ops that take a list, take no tensor, or change a tensor in place; and how ops are named."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.processes import run_python


@pytest.fixture(params=["numpy", "kernel", "decomposition", "fallback"])
def route(request):
    """How a call is run. Each but the first is on a simulated chip."""
    with oy.simulate("route"), oy.use_device(fallback="allow"):
        yield request.param


def place(route, *arrays):
    return [oy.to_device(array, "numpy" if route == "numpy" else "route") for array in arrays]


def define_accumulate(route):
    @oy.define_op(in_place="total")
    def accumulate(values, total):
        return total

    def kernel(values, total):
        for index in np.ndindex(total.shape):
            total[index] += values[tuple(-1 - each for each in index)]

    oy.register_kernel(accumulate, "numpy", "float32", kernel)
    if route == "kernel":
        oy.register_kernel(accumulate, "route", "float32", kernel)
    if route == "decomposition":
        oy.register_kernel(ops.add, "route", "float32", lambda x, y: x + y)

        @oy.register_decomposition(accumulate)
        def add_reversed(values, total):
            step = values.strides[0]
            return ops.add(total, oy.as_strided(values, (4,), (-step,), 3 * step))

    return accumulate


@pytest.mark.parametrize("verify", [False, True])
def test_an_in_place_op_changes_and_returns_its_tensor(route, x, verify):
    accumulate = define_accumulate(route)
    values, total = place(route, x, np.ones(4, np.float32))
    with oy.use_device(verify=verify):
        assert accumulate(values, total=total) is total
        assert oy.to_host(total).tolist() == [2, 1, 0, -1]
        accumulate(total, total)
    assert oy.to_host(total).tolist() == [1, 1, 1, 1]
    assert oy.to_host(values).tolist() == x.tolist()


def test_an_in_place_op_changes_a_view(route, x):
    values, memory = place(route, x, np.zeros(9, np.float32))
    define_accumulate(route)(values, oy.as_strided(memory, (4,), (8,), 4))
    assert oy.to_host(memory).tolist() == [0, 1, 0, 0, 0, -1, 0, -2, 0]


@pytest.mark.parametrize("device", ["numpy", "route"])
def test_a_staged_in_place_kernel_is_told_the_layout_that_it_will_get(x, device):
    def prepare(values, total):
        assert total.contiguous
        return lambda values, total: np.add(total, values, out=total)

    accumulate, memory = define_accumulate("numpy"), np.zeros(8, np.float32)
    with oy.simulate("route"):
        oy.register_kernel(accumulate, device, "float32", prepare, staged=True, replace=True)
        accumulate(x, memory[::2], device=device)
    assert memory[::2].tolist() == x.tolist()


@pytest.mark.parametrize("device", ["cpu", "sim", "sim_primitives"])
def test_a_refused_index_leaves_the_tensor_as_it_was(device):
    arrays = np.zeros((2, 2), np.float32), np.int64([[2], [0]]), np.ones((2, 1), np.float32)
    x, index, values = (oy.to_device(array, device) for array in arrays)

    def put_and_wait():
        ops.put_along_axis(x, index, values, axis=1)
        oy.synchronize(device)

    with pytest.raises(IndexError, match=r"^put_along_axis"):
        put_and_wait()
    assert not oy.to_host(x).any()


def test_an_in_place_op_changes_a_host_array_by_way_of_a_device(route, x):
    total = np.zeros(4, np.float32)
    define_accumulate(route)(x, total, device="route")
    assert total.tolist() == [1, 0, -1, -2]


@pytest.mark.parametrize(
    ("total", "keywords", "message"),
    [
        (np.broadcast_to(np.float32(0), 4), {}, "total is read-only"),
        (np.zeros(4, ">f4"), {}, "its dtype is >f4"),
        ([0.0] * 4, {}, "not list"),
        (np.zeros(4, np.float32), {"out": np.zeros(4, np.float32)}, "takes no out"),
    ],
)
def test_a_tensor_that_cannot_be_changed_is_refused(x, total, keywords, message):
    with pytest.raises((TypeError, ValueError), match=f"^accumulate: .*{message}"):
        define_accumulate("numpy")(x, total, **keywords)


def test_an_in_place_kernel_must_store_its_result(x):
    accumulate = define_accumulate("numpy")
    oy.register_kernel(accumulate, "numpy", "float32", lambda x, total: x + total, replace=True)
    with pytest.raises(oy.KernelResultError, match="did not store them"):
        accumulate(x, np.ones(4, np.float32))


def define_weighted_sum(route):
    @oy.define_op(tensor_list="xs", key="xs")
    def weighted_sum(weight, xs):
        return oy.Spec(xs[0].shape, xs[0].dtype)

    def kernel(weight, xs):
        return sum(xs) * weight

    oy.register_kernel(weighted_sum, "route" if route == "kernel" else "numpy", "float32", kernel)
    return weighted_sum


def test_an_op_takes_a_list_of_any_length(route, x):
    weighted_sum = define_weighted_sum(route)
    for count in (1, 3, 12, 3):
        xs = place(route, *[x] * count)
        for result in (weighted_sum(np.float32(2), xs), weighted_sum(np.float32(2), xs=(*xs,))):
            assert oy.to_host(result).tolist() == (2 * count * x).tolist()
    assert oy.infer(weighted_sum, 1.0, [oy.Spec((3,), "int8")]) == oy.Spec((3,), "int8")


@pytest.mark.parametrize(
    ("xs", "message"),
    [
        ([], "xs must hold at least one"),
        (np.ones((2, 2)), "xs must be a list of tensors, not ndarray"),
        ([1.0, None], r"the tensor xs\[1\] is required"),
        ([1.0, "a"], r"xs\[1\] must be an array of numbers"),
    ],
)
def test_a_wrong_list_is_refused(xs, message):
    with pytest.raises((TypeError, ValueError), match=f"^weighted_sum: {message}"):
        define_weighted_sum("numpy")(1.0, xs)


def test_an_op_with_no_tensor_gives_a_result_on_its_device(route):
    @oy.define_op
    def ones(*, size, dtype="float32"):
        return oy.Spec((size,), dtype)

    @oy.define_op
    def twos(*, size):
        return oy.Spec((size,), "float32")

    oy.register_decomposition(twos)(lambda *, size: ops.multiply(ones(size=size), 2.0))
    oy.register_kernel(ones, "numpy", "float32", lambda *, size, out: out.fill(1))
    if route in ("kernel", "decomposition"):
        oy.register_kernel(ones, "route", "float32", lambda *, size, out: out.fill(1))
        oy.register_kernel(ops.multiply, "route", "float32", lambda x, y: x * y)
    with oy.trace() as log:
        result = twos(size=3, device="numpy" if route == "numpy" else "route")
    assert isinstance(result, np.ndarray if route == "numpy" else oy.DeviceArray)
    assert oy.to_host(result).tolist() == [2, 2, 2]
    assert [call.op for call in log.calls] == ["twos", "ones", "multiply"]
    assert len(log.fallbacks) == (route == "fallback")


def test_a_program_s_op_takes_the_bare_name_and_leaves_the_built_in_one_working(x):
    @oy.define_op
    def multiply(x):
        return oy.Spec(x.shape, x.dtype)

    oy.register_kernel("multiply", "numpy", "float32", lambda x: x * 10)
    assert (oy.get_op("multiply"), oy.get_op("opyard::multiply")) == (multiply, ops.multiply)
    assert [kernel.backend for kernel in oy.kernels("multiply")] == ["numpy"]
    with oy.use_device(deny=["multiply"], fallback="error", verify=True), oy.trace() as log:
        assert oy.dispatch("multiply", x)[0] == -20
        assert ops.squared_l2_norm(x.astype("bfloat16"), device="sim_xpu") == 6
    assert {"multiply", "opyard::multiply"} <= {call.op for call in log.calls}
    assert {"multiply", "opyard::multiply"} <= set(oy.op_names())


def test_a_program_may_define_its_op_before_the_built_in_ones_are_loaded():
    run_python("""
        @oy.define_op
        def cast(x):
            return x

        oy.register_kernel("cast", "numpy", "float64", lambda x: -x)
        assert cast([1.0]) == -1
        assert ops.cast([1.0], dtype="float16", device="sim") == 1
    """)


@pytest.mark.parametrize("default", ["cpu", "sim:0"])
@pytest.mark.parametrize("home", ["cpu", "sim:0", "sim:1"])
def test_an_op_with_no_tensor_fills_out_wherever_that_is(x, home, default):
    out = oy.to_device(x, home)
    with oy.use_device(default):
        assert ops.full(shape=(4,), value=7, out=out) is out
    assert oy.to_host(out).tolist() == [7] * 4


def test_a_list_cannot_be_changed_in_place():
    with pytest.raises(TypeError, match=r"^scatter: x is written to, so it must be an array"):
        ops.scatter([1.0, 2.0], [0], [3.0])
