"""The kit catches every planted fault, and passes every correct twin."""

from dataclasses import replace

import pytest

import opyard as oy
from opyard import testing
from tests.kit.planted import basics, blocks, quantizers, weights  # noqa: F401  (they fill the catalog)
from tests.kit.planted.catalog import FAULTS, TWINS
from tests.model_ops.names import MODEL_OPS


def check(planted, backend, stretch=False):
    oy.register_kernel(planted.op, backend, [planted.dtype], planted.kernel(), **planted.options)
    return testing.check_backend(backend, stretch=stretch)


@pytest.mark.parametrize("stretch", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "function", dict.fromkeys(x.function for x in TWINS), ids=lambda x: x.__name__
)
def test_a_correct_kernel_passes(function, stretch, host):
    """The quick tier checks each function for one dtype, and the slow tier for the others too."""
    first, *others = [planted for planted in TWINS if planted.function is function]
    for planted in others if stretch else []:
        with oy.register_backend("other"):
            assert (report := check(planted, "other")).ok, report
    report = check(first, host, stretch)
    assert report.ok, report
    assert report.count == 1


# The registry copies a result that shares its memory, so these can do no harm.
SHARING = [
    x for x in FAULTS if x.fault in ("returns its input", "reuses its buffer", "one array twice")
]


@pytest.mark.parametrize("planted", SHARING, ids=str)
def test_a_result_that_shares_memory_is_no_fault(planted, host):
    assert check(planted, host).ok


@pytest.mark.parametrize("planted", [x for x in FAULTS if x not in SHARING], ids=str)
def test_a_fault_is_caught_and_reproduced(planted, host):
    report = check(planted, host)
    assert not report.ok
    (failure,) = report.failures
    assert (failure.op, failure.dtype) == (planted.op, planted.dtype)
    with pytest.raises(AssertionError, match=planted.op):
        exec(failure.reproducer, {})

    twin = replace(planted, fault=None)
    oy.register_kernel(twin.op, host, [twin.dtype], twin.kernel(), replace=True, **twin.options)
    exec(failure.reproducer, {})


def test_faults_are_planted_in_every_family():
    covered = {planted.op for planted in FAULTS}
    built_in = {kernel.op for kernel in oy.kernels(backend="sim")}
    # Wrong kernels for the model ops are in tests/model_ops.
    assert built_in - covered <= set(MODEL_OPS)
