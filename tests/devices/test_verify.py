"""`verify=True`, and the comparison behind it."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.registry.call.compare import compare
from tests.devices.programs import X, devices_double, values
from tests.ops.compare import compare_call


def codes(numbers, dtype):
    return np.array(numbers, np.uint8).view(oy.as_dtype(dtype))


def slightly_wrong(x):
    return x + x + np.float32([0, 0.001, 0.25, 0])


@pytest.mark.parametrize("make", [oy.simulate, oy.register_backend])
def test_the_first_wrong_call_raises_with_its_worst_element(make):
    with make("mine"), oy.use_device("mine", verify=True):
        oy.register_kernel(devices_double, "mine", "float32", slightly_wrong)
        report = (
            r"(?s)^devices_double: .*worst is at \[2\]: got 6.25, expected 6.0.*first is at \[1"
        )
        with pytest.raises(oy.VerificationError, match=report):
            devices_double(oy.to_device(X))


def test_a_declared_tolerance_is_allowed(bare):
    tolerance = oy.Tolerance(atol=0.25)
    oy.register_kernel(devices_double, bare, "float32", slightly_wrong, tolerance=tolerance)
    with oy.use_device(bare, verify=True):
        assert devices_double(X)[2] == 6.25


@pytest.mark.parametrize("device", ["cpu", "sim", "sim_xpu"])
def test_right_calls_pass_and_leave_the_trace_alone(device):
    x = np.random.default_rng(0).standard_normal(10_000).astype("bfloat16")
    t = oy.to_device(x, device)
    with oy.use_device(verify=True), oy.trace() as log:
        ops.squared_l2_norm(t)
        ops.multiply(t, t, out=t)
    assert values(t) == ops.multiply(x, x).tolist()
    assert (log.bytes_copied, sum(call.depth == 0 for call in log.calls)) == (0, 2)


def test_a_call_without_a_reference_says_so(bare):
    oy.register_kernel(devices_double, bare, "float64", lambda x: x + x)
    with oy.use_device(bare, verify=True), pytest.warns(UserWarning, match="is not verified"):
        assert devices_double(1.5) == 3


@pytest.mark.parametrize(
    ("actual", "expected", "report"),
    [
        (X, X[:2], "got float32[4], expected float32[2]"),
        (codes([1], "uint8"), codes([1], "hifloat8"), "expected hifloat8[1]"),
        (np.float32(-0.0), np.float32(0), "at []: got -0.0, expected 0.0"),
        (np.float32([9, np.nan]), np.float32([1, 1]), "worst is at [1]: got nan"),
        (np.int64([2**62 + 1]), np.int64([2**62]), f"got {2**62 + 1}, expected {2**62}"),
        (codes([0x18], "hifloat8"), codes([0x08], "hifloat8"), "got 0.5, expected 1.0"),
        (codes([0x0F], "int4"), codes([0x01], "int4"), "got -1, expected 1"),
        (codes([0xFF], "bool"), codes([1], "bool"), "got True (bytes ff)"),
        (codes([0x81, 0x3F], "bfloat16"), codes([0x80, 0x3F], "bfloat16"), "got 1.0078125"),
        (np.complex64([complex(np.nan, 1)]), np.complex64([complex(np.nan, 2)]), "1 of 1"),
    ],
)
def test_differences_are_found_and_readable(actual, expected, report):
    assert report in str(compare(actual, expected))
    assert compare(actual, actual.copy()) is None


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float64"])
def test_any_nan_equals_any_nan(dtype):
    nans = np.float32([np.nan, -np.nan]).astype(dtype)
    assert compare(nans, nans[::-1]) is None


def test_no_allowance_excuses_nan_or_infinity():
    for wrong in (np.nan, np.inf):
        assert compare(np.float32(wrong), np.float32(1), bound=np.inf)
        assert compare(np.float32(1), np.float32(wrong), tolerance=oy.Tolerance(1, 1))


def test_a_sum_may_differ_by_its_bound_and_no_more():
    def mismatch(error):
        return compare_call("reduce_sum", [X], {}, np.float32(-2 + error), np.float32(-2))

    assert mismatch(9e-6) is None
    assert mismatch(11e-6).count == 1
