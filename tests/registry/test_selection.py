import warnings

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.processes import install_plugin, run_python


def sevens(x):
    return np.full_like(x, 7)


@pytest.fixture
def cube():
    """An op with a decomposition and no kernel."""

    @oy.define_op
    def cube(x):
        return oy.Spec(x.shape, x.dtype)

    @oy.register_decomposition(cube)
    def parts(x):
        return ops.multiply(ops.multiply(x, x), x)

    return cube


def test_cpu_tries_numba_and_then_numpy_which_is_no_fallback(leaky, x):
    oy.register_kernel(leaky, "numba", "float32", sevens)
    with oy.use_device(fallback="error"), oy.trace() as log:
        assert [leaky(x)[0], leaky(x, slope=2)[0], leaky(x.astype(float))[0]] == [7, -4, -1]
    assert [call.backend for call in log.calls] == ["numba", "numpy", "numpy"]
    assert [call.fallback for call in log.calls] == [None] * 3


@pytest.mark.parametrize(("has", "asked"), [("numpy", "numba"), ("numba", "numpy")])
def test_a_host_back_end_by_name_never_falls_back(leaky, x, has, asked):
    oy.register_kernel(leaky, has, "float16", sevens)
    with oy.use_device(asked, fallback="allow"), pytest.raises(oy.KernelNotFoundError):
        leaky(x.astype(np.float16))


def test_nothing_is_cast_to_reach_a_kernel(leaky, x):
    with pytest.raises(oy.KernelNotFoundError):
        leaky(x.astype(np.float16))


def test_the_deny_list_skips_every_kernel_but_numpy_s(leaky, chip, x):
    for backend in ("numba", chip):
        oy.register_kernel(leaky, backend, "float32", sevens)
    with oy.use_device(deny=["leaky"], fallback="allow"):
        assert [leaky(x, device=each)[0] for each in ("cpu", "numpy", chip)] == [-1] * 3
        assert "deny list" in oy.explain(leaky, x, device=chip).fallback
        with oy.use_device(deny=[]):
            assert leaky(x)[0] == 7


def test_a_fallback_warns_once_for_each_key_at_the_caller_s_line(leaky, chip, x):
    with warnings.catch_warnings(record=True) as caught, oy.trace() as log:
        warnings.simplefilter("always")
        for tensor in (x, x, x[:2], x.astype(np.float64)):
            assert leaky(tensor, device=chip)[0] == -1
    assert [(w.category, w.filename) for w in caught] == [(oy.FallbackWarning, __file__)] * 2
    assert [call.fallback for call in log.calls] == ["chip has no kernel for this op"] * 4


def test_a_fallback_brings_its_result_back_to_the_device(leaky, x):
    resident = oy.to_device(x, "sim:1")
    with oy.use_device(fallback="allow"), oy.trace() as log:
        result = leaky(resident)
    assert (result.device, log.bytes_copied) == ("sim:1", 2 * x.nbytes)
    assert oy.to_host(result)[0] == -1


def test_with_fallback_off_no_host_kernel_is_called(leaky, chip, x):
    calls = []
    oy.register_kernel(leaky, "numba", "float32", lambda x: calls.append(x))
    oy.register_kernel(leaky, chip, "float16", sevens)
    with oy.use_device(chip, fallback="error"), pytest.raises(oy.KernelNotFoundError) as caught:
        leaky(x)
    assert calls == []
    key, _, offered, having, fix = str(caught.value).splitlines()
    assert key == "leaky: no kernel runs (leaky, chip, float32)."
    assert offered == "  chip has leaky for: float16."
    assert "numpy, numba" in having
    assert "fallback='allow'" in fix
    assert "oy.register_kernel('leaky', 'chip', ['float32'])" in fix


@pytest.mark.parametrize("error", [NotImplementedError, ValueError, oy.KernelNotFoundError])
def test_a_kernel_s_own_exception_never_causes_a_fallback(leaky, chip, x, error):
    @oy.register_kernel(leaky, chip, "float32")
    def kernel(x):
        raise error("from the kernel")

    with oy.use_device(chip, fallback="allow"), pytest.raises(error, match=r"^from the kernel$"):
        leaky(x)


def test_a_decomposition_stays_on_the_device_and_is_no_fallback(cube, x):
    resident = oy.to_device(x, "sim:1")
    with oy.use_device(fallback="error"), oy.trace() as log:
        result = cube(resident)
    assert [call.op for call in log.calls] == ["cube", "multiply", "multiply"]
    assert {(call.backend, call.fallback) for call in log.calls} == {("sim", None)}
    assert log.bytes_copied == 0
    assert oy.to_host(result).tolist() == [-8, -1, 0, 1]


def test_the_device_s_own_kernel_comes_before_the_decomposition(cube, x):
    with oy.register_backend("heir", inherits="numpy"):
        oy.register_kernel(cube, "heir", "float32", sevens)
        assert cube(x, device="heir")[0] == 7
        with oy.use_device("heir", deny=[cube], fallback="error"):
            assert cube(x)[0] == -8


def test_a_decomposition_with_a_missing_part_falls_back_whole(cube, chip, x):
    with oy.use_device(chip, fallback="allow"), oy.trace() as log:
        assert cube(x)[0] == -8
    assert "needs multiply for float32" in log.calls[0].fallback
    assert "chip" not in {call.backend for call in log.calls}


def test_a_decomposition_whose_part_refuses_the_call_is_passed_over(cube):
    oy.register_kernel(cube, "numpy", "complex64", lambda x: x**3)
    with oy.use_device("sim:0", fallback="allow"), oy.trace() as log:
        assert cube(np.complex64(3)) == 27
    assert "is refused by multiply" in log.calls[0].fallback


def test_a_decomposition_that_never_ends_is_not_chosen(leaky, x):
    oy.register_decomposition(leaky)(lambda x, *, slope: leaky(x))
    with pytest.raises(oy.KernelNotFoundError, match="decomposition"):
        leaky(x, device="numba")


def test_a_decomposition_may_not_read_values(leaky, x):
    oy.register_decomposition(leaky)(lambda x, *, slope: np.maximum(x, 0))
    with pytest.raises(TypeError, match="can't read values"):
        leaky(x, device="numba")


def test_explain_says_who_would_run_and_why_the_others_will_not(leaky, chip):
    calls = []
    oy.register_kernel(leaky, chip, "float32", lambda x: calls.append(x))
    lines = str(oy.explain(leaky, oy.Spec((10**9, 10**9), "float32"), slope=2, device=chip))
    assert lines.splitlines()[1:3] == [
        "  not chip: the kernel does not implement slope=2",
        "  not numba: numba has no kernel for this op",
    ]
    assert "falls back to cpu, and runs on numpy" in lines
    assert oy.explain(leaky, [1]).backend is None
    assert calls == []


@pytest.mark.parametrize("device", ["cpu", "numpy", "sim:0", "sim_xpu:0", "sim_npu:0"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("round_type", [0, 1])
def test_explain_agrees_with_dispatch(x, device, dtype, round_type):
    arguments = (ops.quantize_linear, x.astype(dtype), 2.0)
    with oy.use_device(device, fallback="allow"), oy.trace() as log:
        explanation = oy.explain(*arguments, round_type=round_type)
        oy.dispatch(*arguments, round_type=round_type)
    (call,) = log.calls
    assert (call.backend, call.fallback) == (explanation.backend, explanation.fallback)


def test_a_broken_plug_in_breaks_only_its_own_device(tmp_path):
    install_plugin(tmp_path, "broken", "raise OSError('driver missing')")
    source = """
        print(ops.logical_not([0]), "cpu" in oy.devices(), list(oy.failed_backends()))
        with oy.use_device(fallback="allow"):
            ops.logical_not([0], device="broken:0")
    """
    done = run_python(source, tmp_path, status=1)
    assert done.stdout == "[ True] True ['broken']\n"
    assert "DeviceError: The back end 'broken' failed to load: OSError: driver" in done.stderr


def test_cpu_warns_and_goes_on_when_the_numba_back_end_fails_to_load():
    source = """
        import sys
        sys.modules["opyard.backends.compiled"] = None
        print(ops.logical_not([0]), oy.explain(ops.logical_not, [0]).backend)
    """
    done = run_python(source)
    assert done.stdout == "[ True] numpy\n"
    assert done.stderr.count("RuntimeWarning: The back end 'numba' failed to load") == 1
