"""What counts as checked, what is excused, and what a report says."""

from xml.etree import ElementTree

import numpy as np
import pytest

import opyard as oy
from opyard import ops, testing
from opyard.testing import Status
from tests.kit.quick import check


def right(x):
    return x == 0


def wrong_at_five(x):
    return (x == 0) | (x == 5)


def slightly_off(x, out_grad):
    exact = ops.squared_l2_norm_grad(x, out_grad, device="numpy")
    return np.where(np.abs(exact) < 1e30, exact * np.float32(1 + 2**-20), exact)


def test_a_backend_without_kernels_is_not_ok(host):
    report = check(host)
    assert (report.ok, bool(report), report.count, report.failures) == (False, False, 0, [])
    assert "nothing was checked" in str(report)
    assert ElementTree.fromstring(testing.junit_xml(report)).find("testsuite").get("errors") == "1"


def test_filters_choose_the_kernels(host):
    oy.register_kernel("logical_not", host, ["int8", "int16"], right)
    oy.register_kernel("logical_not", host, ["int32"], wrong_at_five)
    assert check(host, ops=ops.logical_not, dtypes=[np.int8, "int16"]).count == 2
    assert not check(host, dtypes="int32").ok
    assert not check(host, ops=["cast"]).ok
    with pytest.raises(oy.UnknownOpError, match="logical_not"):
        check(host, ops="logical_nut")
    with pytest.raises(oy.DeviceError, match="'port:0'"):
        check("prot")
    with pytest.raises(ValueError, match="seed"):
        check(host, seed=-1)


@pytest.mark.parametrize(
    ("dtype", "options", "reason"),
    [
        ("float32", {"supports": lambda *_, **__: "not today"}, "not today"),
        ("float32", {"supports": lambda *_, **__: 1 / 0}, "ZeroDivisionError"),
        ("int32", {}, "cases"),
    ],
)
def test_a_kernel_that_runs_no_case_does_not_pass(chip, dtype, options, reason):
    """Neither the op's decomposition nor the host may stand in for it."""
    for part in (ops.cast, ops.multiply, ops.reduce_sum):
        oy.register_kernel(part, chip, ["float32"], lambda *x, op=part, **attrs: op(*x, **attrs))
    oy.register_kernel("squared_l2_norm", chip, [dtype], lambda x: x, **options)
    with oy.use_device(fallback="allow"):
        report = check(chip, ops="squared_l2_norm")
    assert (report.ok, report.count, report.cases) == (False, 0, 0)
    assert reason in report.unchecked[0].problem


def test_the_callers_settings_do_not_hide_a_fault(host):
    oy.register_kernel("logical_not", host, ["int8"], wrong_at_five)
    with oy.use_device("sim", fallback="allow", deny=["logical_not"], verify=True):
        (failure,) = check(host).failures
    assert failure.message.endswith("The first is at [0]: got True, expected False.")
    assert failure.case.tensors["x"].tolist() == [5]


def test_inherited_kernels_are_checked(host):
    oy.register_kernel("logical_not", host, ["int8"], wrong_at_five)
    with oy.register_backend("heir", inherits=host):
        assert [failure.op for failure in check("heir").failures] == ["logical_not"]


@pytest.mark.parametrize("error", [RuntimeError("driver lost"), SystemExit("driver lost")])
def test_a_kernel_that_raises_fails_and_the_rest_are_checked(host, error):
    def broken(x):
        raise error

    oy.register_kernel("logical_not", host, ["int8"], broken)
    oy.register_kernel("logical_not", host, ["int16"], right)
    first, second = check(host).results
    assert "driver lost" in first.failure.message
    assert second.status is Status.PASSED


def test_a_tolerance_excuses_that_much_and_is_shown(host):
    for rtol, ok in [(1e-5, True), (1e-7, False)]:
        options = {"tolerance": oy.Tolerance(rtol, atol=1e-44)}
        with oy.register_kernel("squared_l2_norm_grad", host, "float32", slightly_off, **options):
            report = check(host)
        assert report.ok is ok
        assert f"rtol={rtol:g}" in str(report)


def test_expected_failures_are_shown_and_excused(host):
    oy.register_kernel("logical_not", host, "int8", wrong_at_five, expected_failure="erratum 12")
    oy.register_kernel("logical_not", host, "int16", right, expected_failure="erratum 13")
    report = check(host)
    assert (report.ok, report.failures, len(report.expected_failures)) == (True, [], 1)
    assert [each.status for each in report.results] == ["failed as expected", "passed unexpectedly"]
    assert "erratum 12" in str(report)
    assert "erratum 13" in str(report)


def test_junit_has_a_case_for_each_kernel_whatever_its_message(host):
    def shouts(x):
        raise RuntimeError("</failure> & \x00 \x1b[31m \ud800")

    oy.register_kernel("logical_not", host, "int8", right)
    oy.register_kernel("logical_not", host, "int16", shouts)
    oy.register_kernel("logical_not", host, "int32", wrong_at_five, expected_failure="<b>")
    xml = testing.junit_xml(check(host)).encode()
    suite = ElementTree.fromstring(xml).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("3101")
    assert "</failure> &" in suite.find("testcase/failure").get("message")
    assert "check_case" in suite.find("testcase/failure").text


def test_the_pytest_helper_gives_each_verdict(host):
    def verdict(name):
        test = testing.kernel_tests(host, dtypes=name)
        (kernel,) = test.pytestmark[0].args[1]
        test(kernel, lambda *_: None)

    oy.register_kernel("logical_not", host, "int8", right)
    oy.register_kernel("logical_not", host, "int16", wrong_at_five)
    oy.register_kernel("logical_not", host, "int32", wrong_at_five, expected_failure="erratum")
    verdict("int8")
    with pytest.raises(pytest.fail.Exception, match="To reproduce"):
        verdict("int16")
    with pytest.raises(pytest.xfail.Exception, match="erratum"):
        verdict("int32")
    with pytest.raises(pytest.fail.Exception, match="nothing was checked"):
        verdict("int64")


def test_an_unwritten_element_is_called_that(host):
    def skips_the_last(x, out):
        out.reshape(-1)[:-1] = x.reshape(-1)[:-1] == 0

    oy.register_kernel("logical_not", host, "int8", skips_the_last)
    (failure,) = check(host).failures
    assert "never wrote" in failure.message
    assert failure.case.size == 1
