"""Right kernels with the habits of hardware pass once they declare them, and only just that."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops, testing
from tests.kit.planted.catalog import flushed

FLUSHES = oy.Numerics(flushes_subnormals=True)


def flushing_not(x):
    return flushed(x) == 0


def flushing_quantizer(x, scale):
    scale = flushed(scale.astype(np.float32))
    return ops.quantize_linear(flushed(x), scale, device="numpy")


def naive_norm(x):
    return np.cumsum(np.append(np.float32(0), x * x), dtype=np.float32)[-1:]


def rough_exp(x):
    exact = ops.exp(x, device="numpy")
    return np.where(
        (exact > 0) & (exact < 1e38), (exact.view(np.int32) + 12).view(np.float32), exact
    )


def verdict(backend, op, kernel, **options):
    with oy.register_kernel(op, backend, "float32", kernel, **options):
        return testing.check_backend(backend, stretch=False)


@pytest.mark.parametrize(
    ("op", "kernel", "numerics"),
    [
        ("logical_not", flushing_not, FLUSHES),
        (
            "multiply",
            lambda x, y: flushed(ops.multiply(flushed(x), flushed(y), device="numpy")),
            FLUSHES,
        ),
        ("squared_l2_norm", naive_norm, oy.Numerics(accumulator="float32")),
        ("exp", rough_exp, oy.Numerics(ulps=16)),
    ],
)
def test_the_report_names_the_declaration_and_then_the_kernel_passes(host, op, kernel, numerics):
    (failure,) = verdict(host, op, kernel).failures
    assert f"numerics=oy.{numerics!r}" in failure.message
    report = verdict(host, op, kernel, numerics=numerics)
    assert report.ok, report
    assert str(numerics) in str(report)


@pytest.mark.parametrize(
    ("op", "kernel", "numerics"),
    [
        ("logical_not", lambda x: np.abs(x) < 2.0**-125, FLUSHES),
        ("logical_not", flushing_not, oy.Numerics(accumulator="float32", ulps=4)),
        ("exp", rough_exp, oy.Numerics(ulps=8)),
        (
            "squared_l2_norm",
            lambda x: naive_norm(x.astype("bfloat16").astype(x.dtype)),
            oy.Numerics(accumulator="float32"),
        ),
        (
            "squared_l2_norm",
            lambda x: naive_norm(x.reshape(-1)[1:]),
            oy.Numerics(accumulator="float32"),
        ),
    ],
)
def test_a_declaration_excuses_nothing_else(host, op, kernel, numerics):
    assert verdict(host, op, kernel, numerics=numerics).failures


def test_a_back_ends_ulps_leave_exact_ops_exact():
    def nudged(x):
        return np.asarray(np.nextafter(-x, np.float32(0)))

    with oy.register_backend("rough", numerics=oy.Numerics(ulps=16)):
        assert verdict("rough", "exp", rough_exp).ok
        assert not verdict("rough", "negative", nudged).ok


def test_a_float32_matmul_needs_no_declaration_even_near_the_largest_float(host):
    def product(x, y):
        with np.errstate(all="ignore"):
            return np.cumsum(x[:, :, None] * y, axis=1)[:, -1]

    oy.register_kernel("matmul", host, "float32", product)
    with oy.use_device(host, verify=True):
        assert np.isinf(ops.matmul(np.float32([[3e38, 3e38, -3e38]]), np.ones((3, 1), np.float32)))


def test_verify_holds_a_kernel_to_its_declaration(host):
    x = np.float32([1e-40, 1e-30])
    with oy.use_device(host, verify=True):
        with (
            oy.register_kernel("logical_not", host, "float32", flushing_not),
            pytest.raises(oy.VerificationError, match="flushes_subnormals=True"),
        ):
            ops.logical_not(x)
        with oy.register_kernel("logical_not", host, "float32", flushing_not, numerics=FLUSHES):
            assert ops.logical_not(x).tolist() == [True, False]


def test_a_quantizer_that_flushes_passes_with_its_declaration(host):
    assert verdict(host, "quantize_linear", flushing_quantizer, numerics=FLUSHES).ok
    oy.register_kernel("quantize_linear", host, "float32", flushing_quantizer, numerics=FLUSHES)
    with oy.use_device(host, verify=True):
        assert ops.quantize_linear(np.float32([1e-38, 2e-38]), 2e-38).tolist() == [0, 127]


def test_an_expected_failure_excuses_only_the_fault_that_it_names(host):
    def also_skips_a_tail(x, *, out):
        whole = x.size if x.size > 1000 else x.size // 8 * 8
        out.reshape(-1)[:whole] = flushing_not(x).reshape(-1)[:whole]

    def also_takes_nan_for_zero(x):
        return ~(np.abs(flushed(x)) > 0)

    excused = verdict(host, "logical_not", flushing_not, expected_failure="flushes subnormals")
    assert (excused.ok, len(excused.expected_failures), excused.cases > 20) == (True, 1, True)
    for kernel, reason, words in [
        (also_skips_a_tail, "flushes subnormals", "never wrote"),
        (also_skips_a_tail, "erratum 12", "never wrote"),
        (also_takes_nan_for_zero, "flushes subnormals", "np.nan"),
    ]:
        (failure,) = verdict(host, "logical_not", kernel, expected_failure=reason).failures
        assert words in str(failure)


@pytest.mark.parametrize(
    "habits", [{"ulps": -1}, {"ulps": "4"}, {"accumulator": "int8"}, {"flushes_subnormals": 1}]
)
def test_a_wrong_declaration_is_refused(habits):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(habits))} must be"):
        oy.Numerics(**habits)


@pytest.mark.parametrize(
    ("op", "x", "attrs", "kernel"),
    [
        ("negative", np.ones(2, "bfloat16"), {}, np.zeros_like),
        ("layer_norm", np.ones(2, "float16"), {"epsilon": 1e-12}, lambda x: x * np.nan),
    ],
)
def test_a_plainly_wrong_result_gets_no_hint(host, op, x, attrs, kernel):
    oy.register_kernel(op, host, x.dtype, lambda x, **given: kernel(x))
    with oy.use_device(host, verify=True), pytest.raises(oy.VerificationError) as caught:
        oy.dispatch(op, x, **attrs)
    assert "numerics" not in str(caught.value).partition("disagrees")[2]
