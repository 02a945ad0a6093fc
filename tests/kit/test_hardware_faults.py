"""Faults of the kinds that vendors' bug reports show. Each has a sound twin that passes."""

from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opyard as oy
from opyard import ops, testing
from tests.kit.drivers import Driver


def logical_not(x, *, out):
    out[...] = x == 0


def check_driver(fault=None, kernel=logical_not, devices=1, **options):
    with oy.register_backend("driver", runtime=Driver(fault, devices)):
        oy.register_kernel("logical_not", "driver", "int8", kernel)
        report = testing.check_backend("driver", **{"stretch": False, **options})
        for failure in report.failures:
            with pytest.raises(AssertionError, match="logical_not"):
                exec(failure.reproducer, {})
    return report


def test_a_sound_driver_passes():
    report = check_driver(devices=2, stretch=True)
    assert report.ok, report
    assert {each.device for each in report.runtime} == {"driver:0", "driver:1"}
    assert {each.status for each in report.runtime} == {"passed"}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("launches on the default stream", "on a stream other than the default one"),
        ("launches on device 0", "This is on driver:1"),
        ("launches share one block of arguments", "between two calls of logical_not"),
    ],
)
def test_a_launch_in_the_wrong_place_is_caught(fault, words):
    (failure,) = check_driver(fault, devices=2).failures
    assert words in str(failure)


def test_a_write_into_the_padding_of_an_allocation_is_caught():
    def in_whole_vectors(x, *, out):
        as_strided(out, (out.size + -out.size % 16,), (1,))[...] = False
        logical_not(x, out=out)

    (failure,) = check_driver(kernel=in_whole_vectors).failures
    assert "wrote outside this output" in failure.message


def test_a_result_that_is_cached_by_address_is_caught():
    results = {}

    def caching(x, *, out):
        out[...] = results.setdefault((x.ctypes.data, x.shape), (x == 0, x))[0]

    assert not check_driver(kernel=caching).ok


@pytest.mark.parametrize(
    ("fault", "test", "words"),
    [
        ("wait_event raises", "wait_event", "wait_event raised NotImplementedError"),
        ("copy raises", "copy", "copy raised NotImplementedError"),
        ("memory_stats raises", "memory_stats", "memory_stats raised NotImplementedError"),
        ("free leaks", "free", "free leaks"),
        ("free does not wait", "free with work queued", "queued work"),
        ("wait_event does nothing", "wait_event", "ran ahead"),
        ("a poll always says yes", "poll_event", "before the work was done"),
        ("synchronize knows one stream", "synchronize", "every stream"),
        ("copy drops a tail", "copy", "copy of 1 bytes"),
        ("copy_in keeps its source", "allocate, copy_in and copy_out", "did not come back"),
        ("sizes have 32 bits", "out of memory", "did not raise"),
    ],
)
def test_a_fault_of_the_runtime_is_a_failed_test(fault, test, words):
    with oy.register_backend("driver", runtime=Driver(fault)):
        results = {result.test: result for result in testing.check_runtime("driver")}
    assert results[test].status == "failed"
    assert words in results[test].message


def test_a_fault_of_the_runtime_fails_the_report_and_is_not_blamed_on_a_kernel():
    report = check_driver("copy raises")
    assert (report.ok, report.failures) == (False, [])
    assert "copy raised" in str(report)
    kernels, runtime = ElementTree.fromstring(testing.junit_xml(report))
    assert (kernels.get("failures"), runtime.get("failures") != "0") == ("0", True)


def failure_on(backend, op, dtype, kernel, **options):
    with oy.register_kernel(op, backend, dtype, kernel, **options):
        (failure,) = testing.check_backend(backend).failures
        with pytest.raises(AssertionError):
            exec(failure.reproducer, {})
    return failure


def index_in_float32(x):
    places = np.arange(x.size).astype(np.float32).astype(np.int64).clip(None, x.size - 1)
    return (x.reshape(-1)[places] == 0).reshape(x.shape)


def eight_axes(x):
    return x[(0,) * max(x.ndim - 8, 0)] == np.zeros_like(x)


def short_grid(x):
    result = x == 0
    if x.ndim == 3:
        result[:, 65_535:] = False
    return np.asarray(result)


@pytest.mark.parametrize(
    ("kernel", "check"),
    [
        (index_in_float32, lambda x: x.size > 2**24),
        (eight_axes, lambda x: x.ndim == 9),
        (short_grid, lambda x: x.shape[1] > 65_535),
    ],
)
def test_a_limit_on_size_or_rank_is_caught(host, kernel, check):
    assert check(failure_on(host, "logical_not", "bool", kernel).case.tensors["x"])


def test_a_fault_with_one_array_on_both_sides_is_caught(host):
    def shortcut(x, y):
        return np.ones(x.shape, bool) if x is y else np.asarray(x == y)

    assert failure_on(host, "equal", "float32", shortcut).case.aliases == {"y": "x"}


def test_a_block_maximum_that_sees_256_columns_is_caught(host):
    def narrow(x, **attrs):
        seen = np.arange(x.shape[-1]) % attrs["col_block_size"] < 256
        scale = ops.dynamic_block_quant(
            np.where(seen, x, np.zeros_like(x)), **attrs, device="numpy"
        )[1]
        return ops.dynamic_block_quant(x, **attrs, device="numpy")[0], scale

    failure = failure_on(host, "dynamic_block_quant", "bfloat16", narrow)
    assert failure.case.attrs["col_block_size"] > 256


def test_a_table_with_room_for_128_groups_is_caught(host):
    def short_table(x, group_list, **attrs):
        codes, scale = ops.grouped_dynamic_block_quant(x, group_list, **attrs, device="numpy")
        scale[..., 128:, :] *= len(group_list) <= 128
        return codes, scale

    failure = failure_on(host, "grouped_dynamic_block_quant", "bfloat16", short_table)
    assert failure.case.tensors["group_list"].size > 128


@pytest.fixture
def product(own_ops):
    @oy.define_op
    def product(x, y, *, fused=False):
        if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[0] or x.dtype != y.dtype or fused:
            raise ValueError("they must be matrices that fit")
        return oy.Spec((x.shape[0], y.shape[1]), x.dtype)

    @oy.register_error_bound(product)
    def bound(x, y, *, fused):
        return np.abs(x.astype(float)) @ np.abs(y.astype(float)) * (x.shape[1] + 1) * 2.0**-23

    def reference(x, y, *, fused):
        return (x.astype(float) @ y.astype(float)).astype(x.dtype)

    oy.register_kernel(product, "numpy", "float32", reference)
    return product


def test_generic_cases_cross_tile_widths(product, host):
    def one_tile(x, y):
        out = x @ y
        out[64:, 64:] = 0
        return out

    assert min(failure_on(host, product, "float32", one_tile).case.call.outputs[0].shape) > 64


def test_a_float32_product_passes_and_the_report_says_what_was_not_covered(product, host):
    oy.register_kernel(product, host, "float32", lambda x, y, *, fused: x @ y)
    report = testing.check_backend(host)
    assert report.ok, report
    assert "fused other than False, huge and tiny values" in str(report)


def test_a_forced_attribute_cannot_make_a_case_enormous(host):
    oy.register_kernel("gather", host, "float32", lambda x, index: x[index])
    assert max(case.size for case in testing.cases_for(*oy.kernels(backend=host))) <= 2**23


def test_each_variant_is_checked_and_reproduced(host):
    oy.register_kernel("logical_not", host, "int8", lambda x: x == 0, variant="good", priority=1)
    oy.register_kernel("logical_not", host, "int8", lambda x: x <= 0)
    good, bad = testing.check_backend(host, stretch=False).results
    assert (good.status, bad.status) == ("passed", "failed")
    with pytest.raises(AssertionError, match="elements are wrong"):
        exec(bad.failure.reproducer, {})


def test_given_cases_replace_the_kits_own_and_may_have_any_strides(host):
    oy.register_kernel(
        "logical_not", host, "int8", lambda x: np.ascontiguousarray(x == x.strides[0] - 1)
    )
    for strides, ok in (((1, 1), True), ((0, 1), False)):
        case = testing.Case("logical_not", {"x": np.eye(3, dtype=np.int8)}, layouts={"x": strides})
        report = testing.check_backend(host, cases=lambda kernel, case=case: [case])
        assert (report.ok, report.cases) == (ok, 1)
