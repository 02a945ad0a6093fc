"""Users' kernels on a simulated chip: poison, guards, read-only inputs and late errors."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opyard as oy
from opyard import ops
from tests.devices.programs import X, devices_double, next_line, values


def correct(x, *, out):
    np.add(x, x, out=out)


def skips_the_tail(x, *, out):
    out[:-1] = 2 * x[:-1]


def assumes_zeros(x, *, out):
    out += 2 * x


def overruns(x, *, out):
    as_strided(out, (out.size + 1,))[:] = 0


def underruns(x, *, out):
    as_strided(out[::-1], (out.size + 1,))[:] = 0


def writes_its_input(x, *, out):
    x *= 2


def forces_its_input(x, *, out):
    x.flags.writeable = True
    x *= 2
    out[:] = x


@pytest.mark.parametrize(
    ("kernel", "error", "report"),
    [
        (skips_the_tail, oy.LaunchError, r"1 of 4 elements unwritten.*\[3\] of out.* buffer 2"),
        (assumes_zeros, oy.LaunchError, "took them for zeros"),
        (overruns, oy.LaunchError, "past the end of out"),
        (underruns, oy.LaunchError, "before the start of out"),
        (writes_its_input, ValueError, "read-only"),
        (forces_its_input, oy.LaunchError, "changed its input x"),
        (lambda x: x[:2], oy.KernelResultError, r"returned float32\[2\]"),
    ],
)
def test_a_faulty_kernel_is_reported_and_its_twin_is_not(bare, kernel, error, report):
    t = oy.to_device(X, bare)
    with oy.register_kernel(devices_double, bare, "float32", kernel):
        line = next_line()
        result = devices_double(t)
    with pytest.raises(error, match=rf"(?s)^devices_double: .*{report}.*{line}"):
        oy.to_host(result)
    with oy.register_kernel(devices_double, bare, "float32", correct):
        assert values(devices_double(t)) == [2, -4, 6, -8]


@pytest.mark.parametrize("poison", [0xFF, 0x00, 0x5A])
def test_every_byte_is_a_valid_result(bare, poison):
    oy.register_kernel(devices_double, bare, "int8", lambda x: x)
    every = np.arange(256).astype(np.int8)
    with oy.use_poison(poison):
        assert devices_double(every, device=bare).tolist() == every.tolist()


def test_an_unwritten_byte_is_found_beside_results_that_equal_the_poison(bare):
    oy.register_kernel(devices_double, bare, "int8", lambda x, *, out: out[1:].fill(-1))
    with pytest.raises(oy.LaunchError, match="1 of 4 elements unwritten"):
        devices_double(X.astype(np.int8), device=bare)


def test_fresh_memory_holds_the_poison():
    assert np.isnan(oy.to_host(oy.empty(3, "float32", "sim"))).all()
    with oy.use_poison(0x5A):
        assert values(oy.empty((2,), "uint8", "sim")) == [0x5A, 0x5A]


def test_views_are_worthless_after_the_launch(bare):
    kept = []

    def hoards(x, *, out):
        correct(x, out=out)
        kept.extend([x, out])

    oy.register_kernel(devices_double, bare, "float32", hoards)
    result = devices_double(oy.to_device(X, bare))
    oy.synchronize(bare)
    assert np.isnan(kept).all()
    kept[1][:] = 0
    assert values(result) == [2, -4, 6, -8]


def test_a_kernel_may_call_host_ops_unseen(bare):
    oy.register_kernel(devices_double, bare, "float32", lambda x: ops.multiply(x, 2.0))
    with oy.use_device(bare, fallback="error"), oy.trace() as log:
        assert devices_double(X).tolist() == [2, -4, 6, -8]
    assert [call.op for call in log.calls] == ["devices_double"]


def test_a_late_error_blames_its_own_launch_and_spoils_what_follows(chip):
    x, bad = oy.to_device(X, chip), oy.to_device(np.float32(-1), chip)
    with oy.trace() as log:
        line = next_line()
        codes = ops.quantize_linear(x, bad)
        peak = ops.abs_max(codes)
    assert log.bytes_copied == 0
    with pytest.raises(ValueError, match=rf"(?s)^quantize_linear: scale must.*default.*{line}"):
        oy.synchronize(chip)
    oy.synchronize(chip)
    with pytest.raises(oy.LaunchError, match=rf"holds no result, because quantize_linear.*{line}"):
        oy.to_host(peak)
    ops.quantize_linear(x, oy.to_device(np.float32(127), chip), out=codes)
    assert values(ops.abs_max(codes)) == 4


def test_values_are_checked_before_a_users_kernel_sees_them(bare):
    oy.register_kernel("quantize_linear", bare, "float32", lambda x, scale: pytest.fail("ran"))
    x = oy.to_device(X, bare)
    with pytest.raises(ValueError, match=r"^quantize_linear: scale"):
        ops.quantize_linear(x, -1.0)
    ops.quantize_linear(x, oy.to_device(np.float32("nan"), bare))
    with pytest.raises(ValueError, match=r"^quantize_linear: scale"):
        oy.synchronize(bare)


def test_an_exception_keeps_its_type_and_data_and_later_ones_are_noted(bare):
    oy.register_kernel(devices_double, bare, "float32", lambda x: {}["missing"])
    t = oy.to_device(X, bare)
    line = next_line()
    devices_double(t)
    devices_double(t)
    with pytest.raises(KeyError, match=rf"(?s)devices_double, queued on .*{line}.*failed too"):
        oy.synchronize(bare)


def test_an_error_waits_for_its_own_stream_even_when_the_queue_overflows(chip):
    x, side = oy.to_device(X, chip), oy.Stream(chip)
    with oy.use_stream(side), oy.inject_fault(chip, launch=1):
        ops.abs_max(x)
    for _ in range(1000):
        peak = ops.abs_max(x)
    assert values(peak) == 4
    with pytest.raises(oy.LaunchError, match=r"(?s)^abs_max: .*injected.*stream 1 of chip:0"):
        side.synchronize()


def test_interrupted_work_runs_again(bare):
    interrupts = [KeyboardInterrupt]

    def interrupted(x):
        if interrupts:
            raise interrupts.pop()
        return x + x

    oy.register_kernel(devices_double, bare, "float32", interrupted)
    result = devices_double(oy.to_device(X, bare))
    with pytest.raises(KeyboardInterrupt):
        oy.to_host(result)
    assert values(result) == [2, -4, 6, -8]


def test_a_queued_launch_keeps_the_attributes_that_it_was_given(bare):
    @oy.define_op
    def first_of(x, *, choices):
        return oy.Spec(x.shape, x.dtype)

    oy.register_kernel(first_of, bare, X.dtype, lambda x, *, choices, out: out.fill(choices[0]))
    choices = [1]
    result = first_of(oy.to_device(X, bare), choices=choices)
    choices[0] = 2
    assert (oy.to_host(result) == 1).all()
