"""Capacity, injected faults, and the host memory behind a queue."""

import gc
import itertools
import tracemalloc

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.devices.programs import X, next_line, values

QUARTER = np.ones(1 << 16, np.float32)


def test_a_leak_runs_out_of_memory_and_is_named(chip):
    x = oy.to_device(QUARTER, chip)
    line = next_line()
    kept = [ops.multiply(x, x) for _ in range(3)]
    report = rf"(?s)^multiply: chip:0 is out of memory.*786,432 bytes were allocated at {line}"
    with pytest.raises(oy.OutOfMemoryError, match=report):
        ops.multiply(x, x)
    assert oy.memory_stats(chip) == oy.MemoryStats(1 << 20, 1 << 20, 1 << 20)
    assert oy.memory_stats("chip:1").used == 0
    kept.clear()
    assert oy.memory_stats(chip).used == x.nbytes


def test_the_same_loop_without_the_leak_fits(chip, no_collector):
    x = oy.to_device(QUARTER, chip)
    for _ in range(20):
        x = ops.multiply(x, x)
    assert oy.memory_stats(chip).peak == 2 * QUARTER.nbytes
    assert (oy.to_host(x) == 1).all()


def test_arrays_in_a_dead_cycle_are_no_leak(chip, no_collector):
    for _ in range(10):
        cycle = [oy.to_device(QUARTER, chip)]
        cycle.append(cycle)
    assert oy.memory_stats(chip).peak == 1 << 20


def test_a_huge_broadcast_is_refused_before_it_is_laid_out():
    with pytest.raises(oy.OutOfMemoryError):
        oy.to_device(np.broadcast_to(X, (1 << 50, 4)), "sim")


@pytest.mark.parametrize(
    ("kind", "failure"), [("allocation", oy.OutOfMemoryError), ("launch", oy.LaunchError)]
)
@pytest.mark.parametrize("resident", [False, True])
def test_no_failure_leaks_even_while_it_is_being_handled(
    chip, no_collector, kind, failure, resident
):
    x = X.astype("bfloat16")
    x = oy.to_device(x, chip) if resident else x
    before = oy.memory_stats(chip).used
    for nth in itertools.count(1):
        with oy.inject_fault(chip, **{kind: nth}) as fault:
            try:
                norm = values(ops.squared_l2_norm(x, device=chip))
            except failure:
                # A late error's traceback rightly holds the array that was being read.
                held = 4 if resident and kind == "launch" else 0
                assert oy.memory_stats(chip).used == before + held
        assert oy.memory_stats(chip).used == before
        if not fault.fired:
            break
    assert (norm, nth > 3) == ([30], True)


@pytest.mark.parametrize(("cleans_up", "leaked"), [(False, 16), (True, 0)])
def test_a_fault_exposes_a_leak_on_an_error_path(chip, cleans_up, leaked):
    staged = []

    def step():
        staged.append(oy.to_device(X, chip))
        try:
            ops.abs_max(staged[-1])
        except oy.OutOfMemoryError:
            if not cleans_up:
                return
        staged.pop()

    with oy.inject_fault(chip, allocation=2):
        step()
    assert oy.memory_stats(chip).used == leaked


@pytest.mark.parametrize("arguments", [{}, {"launch": 0}, {"launch": 1, "allocation": 1}])
def test_a_fault_needs_one_positive_count(arguments):
    with (
        pytest.raises((TypeError, ValueError), match="launch"),
        oy.inject_fault("sim", **arguments),
    ):
        pass


def test_the_host_has_no_faults_or_figures():
    with pytest.raises(oy.DeviceError, match="simulated"), oy.inject_fault("cpu", launch=1):
        pass
    with pytest.raises(oy.DeviceError, match="host memory"):
        oy.memory_stats("cpu")


def test_memory_is_flat_over_100_000_launches_without_a_wait(chip):
    x = oy.to_device(X, chip)

    def objects_after(launches):
        for _ in range(launches):
            ops.multiply(x, x)
        gc.collect()
        return len(gc.get_objects())

    settled = objects_after(1024)
    assert objects_after(100_000) < settled + 5000
    assert oy.memory_stats(chip).peak == 2 * x.nbytes


def test_queued_work_keeps_few_freed_uploads_and_no_dropped_downloads():
    large = np.ones(1 << 21, np.float32)
    ops.multiply(large, large, device="sim")
    tracemalloc.start()
    for _ in range(100):
        t = oy.to_device(large, "sim")
        oy.to_host(ops.multiply(t, t), non_blocking=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    oy.synchronize("sim")
    assert peak < 25 * large.nbytes


def test_an_error_that_is_not_yet_raised_holds_no_arrays(chip, no_collector):
    def broken(x):
        raise RuntimeError("broken")

    def step():
        x, scale = oy.to_device(X, chip), oy.to_device(np.float32(-1), chip)
        ops.quantize_linear(x, scale)
        ops.logical_not(x)
        for _ in range(300):  # The queue overflows, so the broken kernel runs early.
            ops.abs_max(x)

    oy.register_kernel(ops.logical_not, "chip", "float32", broken)
    with oy.use_stream(oy.Stream(chip)) as side:
        step()
    assert oy.memory_stats(chip).used == 0
    with pytest.raises(ValueError, match=r"(?s)scale must.*failed too: broken"):
        side.synchronize()
