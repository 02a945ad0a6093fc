import numpy as np
import pytest

import opyard as oy


def returns(x):
    return x[::-1] * 2


def fills(x, out):
    # Element by element, so that an output laid over the input would spoil it.
    for index in range(len(x)):
        out[index] = x[-1 - index] * 2


@pytest.fixture(params=[returns, fills])
def mirror(request):
    @oy.define_op
    def mirror(x):
        return oy.Spec(x.shape, x.dtype)

    oy.register_kernel(mirror, "numpy", "float32", request.param)
    return mirror


@pytest.fixture(params=["cpu", "chip", "sim:0"])
def anywhere(request, chip):
    """On the host, and after a fallback from either kind of back end."""
    with oy.use_device(request.param, fallback="allow"):
        yield


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("index", [np.s_[4:8], np.s_[:4], np.s_[1:5], np.s_[::2], np.s_[:3:-1]])
def test_out_may_be_strided_or_overlap_the_input(mirror, index):
    memory = np.arange(8, dtype=np.float32)
    expected = memory.copy()
    expected[index] = [6, 4, 2, 0]
    out = memory[index]
    assert mirror(memory[:4], out=out) is out
    np.testing.assert_array_equal(memory, expected)


def test_out_may_be_unaligned(mirror, x):
    out = np.zeros(17, np.uint8)[1:].view(np.float32)
    assert mirror(x, out=out).tolist() == [2, 0, -2, -4]


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(4), TypeError, "its dtype is float64"),
        (np.zeros(4, ">f4"), TypeError, "its dtype is >f4"),
        (np.zeros((1, 4), np.float32), ValueError, r"its shape is \(1, 4\)"),
        (np.broadcast_to(np.float32(0), 4), ValueError, "read-only"),
        ([0.0] * 4, TypeError, "not list"),
        (np.ma.zeros(4, np.float32), TypeError, "not MaskedArray"),
    ],
)
def test_a_wrong_out_is_refused_and_left_alone(mirror, x, out, error, message):
    with pytest.raises(error, match=f"^mirror: out .*{message}"):
        mirror(x, out=out)
    assert not np.any(out)


@pytest.mark.usefixtures("anywhere")
def test_several_outputs_take_a_tuple(halves, x):
    oy.register_kernel(halves, "numpy", "float32", lambda x: (x[:2], x[2:]))
    out = (x[2:], x[:2])
    result = halves(x, out=out)
    assert result.low is out[0]
    assert result.high is out[1]
    assert x.tolist() == [0, 1, -2, -1]
    assert halves(x, out=result) is result
    with pytest.raises(TypeError, match=r"out must be a tuple of 2 arrays \(low, high\)"):
        halves(x, out=x[:2])


def test_a_kernel_fills_several_outputs_by_name(halves, x):
    @oy.register_kernel(halves, "numpy", "float32")
    def kernel(x, out):
        out.low[:], out.high[:] = x[:2], x[2:]

    assert [half.tolist() for half in halves(x)] == [[-2, -1], [0, 1]]


@pytest.mark.parametrize(
    ("kernel", "got"),
    [
        (lambda x: x.astype(np.float64), r"float64\[4\]"),
        (lambda x: x[:2], r"float32\[2\]"),
        (lambda x: None, "NoneType"),
        (lambda x: x.tolist(), "list"),
    ],
)
def test_a_returned_result_is_checked(leaky, x, kernel, got):
    oy.register_kernel(leaky, "numpy", "float32", kernel, replace=True)
    message = rf"^leaky: the numpy kernel at .*test_outputs\.py:\d+ returned {got}"
    with pytest.raises(oy.KernelResultError, match=message):
        leaky(x)


def test_the_number_of_results_is_checked(halves, x):
    oy.register_kernel(halves, "numpy", "float32", lambda x: x[:2])
    with pytest.raises(oy.KernelResultError, match=r"tuple of \(low, high\)"):
        halves(x)


def test_a_0_d_result_is_an_array_though_the_kernel_returns_a_scalar(leaky):
    oy.register_kernel(leaky, "numpy", "float32", lambda x: x * 2, replace=True)
    result = leaky(np.array(3, np.float32))
    assert (type(result), result.shape, result) == (np.ndarray, (), 6)


def test_large_outputs_start_on_a_cache_line(leaky):
    oy.register_kernel(leaky, "numpy", "float32", lambda x, out: out.fill(1), replace=True)
    results = [leaky(np.empty(2**14 + extra, np.float32)) for extra in range(8)]
    assert {result.ctypes.data % 64 for result in results} == {0}


def test_a_kernel_that_takes_out_must_fill_it(leaky, chip, x):
    def only_returns(x, out):
        out.fill(0)  # so that no junk can be the right answer
        return x * 2

    oy.register_kernel(leaky, chip, "float32", only_returns)
    for _ in range(2):
        with pytest.raises(oy.KernelResultError, match="did not store it there"):
            leaky(x, device=chip)


def test_a_kernel_may_return_what_it_has_stored(leaky, chip, x):
    def stores_and_returns(x, out):
        out[...] = x * 2
        return x * 2

    oy.register_kernel(leaky, chip, "float32", stores_and_returns)
    assert leaky(x, device=chip).tolist() == [-4, -2, 0, 2]


def test_a_host_kernel_may_not_return_a_device_array(leaky, chip, x):
    oy.register_kernel(leaky, chip, "float32", lambda x: oy.to_device(x, "sim"))
    with pytest.raises(oy.KernelResultError, match="returned DeviceArray"):
        leaky(x, device=chip)


def test_a_decomposition_gives_results_with_memory_of_their_own(x):
    @oy.define_op
    def views(x):
        return (oy.Spec((1, 4), x.dtype),) * 3

    @oy.register_decomposition(views)
    def reshapes(x):
        doubled = oy.ops.multiply(x, 2.0).reshape(1, 4)
        return x.reshape(1, 4), doubled, doubled

    for _ in range(2):
        same, first, second = views(x, device="numpy")
        assert (same == x).all()
        assert (second == 2 * x).all()
        assert not np.shares_memory(same, x)
        assert not np.shares_memory(first, second)
