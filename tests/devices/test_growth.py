"""The simulator's work and memory grow no faster than the program's."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.devices.programs import X, column, devices_double, row


def lines_run(program, count):
    """How many lines of the simulator a program runs, on a fresh chip."""
    total = 0

    def count_lines(frame, event, _):
        nonlocal total
        total += 1
        return count_lines if "simulated" in frame.f_code.co_filename else None

    with oy.simulate("fresh", profile="sim_xpu"):
        x, table = oy.to_device(X, "fresh"), oy.to_device(np.ones((count, 4), X.dtype), "fresh")
        previous = sys.gettrace()
        sys.settrace(count_lines)
        try:
            program(x, table, [oy.Stream("fresh") for _ in range(count)])
        finally:
            sys.settrace(previous)
        oy.synchronize("fresh")
    return total


def each_waited_for_by_the_host(x, table, streams):
    for stream in streams:
        with oy.use_stream(stream):
            ops.abs_max(x)
        stream.synchronize()


def each_joined_to_one_stream(x, table, streams):
    for stream in streams:
        with oy.use_stream(stream):
            ops.abs_max(x)
        oy.default_stream(x.device).wait_stream(stream)


def each_forked_and_joined(x, table, streams):
    main = oy.default_stream(x.device)
    for stream in streams:
        stream.wait_stream(main)
        with oy.use_stream(stream):
            ops.multiply(x, x, out=x)
        main.wait_stream(stream)


def each_writing_a_row(x, table, streams):
    for index, stream in enumerate(streams):
        with oy.use_stream(stream):
            ops.multiply(x, x, out=row(table, index))


def two_writing_columns(x, table, streams):
    for index in range(len(streams)):
        with oy.use_stream(streams[index % 2]):
            ops.multiply(x, x, out=column(table.reshape(4, -1), index))


def downloads_waited_for_in_turn(x, table, streams):
    pending = [
        (oy.to_host(x, non_blocking=True), oy.Event().record(oy.current_stream(x.device)))
        for _ in streams
    ]
    for _, event in pending:
        event.synchronize()


def failures_waited_for_in_turn(x, table, streams):
    for stream in streams:
        with oy.use_stream(stream), oy.inject_fault(x.device, launch=1):
            ops.abs_max(x)
    for stream in streams:
        with pytest.raises(oy.LaunchError):
            stream.synchronize()


@pytest.mark.parametrize(
    "program",
    [
        each_waited_for_by_the_host,
        each_joined_to_one_stream,
        each_forked_and_joined,
        each_writing_a_row,
        two_writing_columns,
        downloads_waited_for_in_turn,
        failures_waited_for_in_turn,
    ],
)
def test_twenty_times_the_streams_take_about_twenty_times_the_work(program):
    assert lines_run(program, 1200) < 30 * lines_run(program, 60)


def peak_bytes(program):
    oy.release_memory()
    tracemalloc.start()
    try:
        program()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("own_kernel", [False, True])
def test_a_chain_of_launches_keeps_no_intermediates(chip, own_kernel):
    large = np.ones(1 << 20, np.float32)
    step = devices_double if own_kernel else lambda x: ops.multiply(x, 2.0)

    def chain(length):
        x = oy.to_device(large, "roomy")
        for _ in range(length):
            x = step(x)
        assert (oy.to_host(x) == 2.0**length).all()

    with oy.simulate("roomy", profile="sim_xpu"):
        oy.register_kernel(devices_double, "roomy", "float32", lambda x: x + x)
        chain(1)
        assert peak_bytes(lambda: chain(30)) < (9 if own_kernel else 5) * large.nbytes


def test_uploads_that_only_the_queue_holds_are_few(bare):
    large = np.ones(1 << 20, np.float32)
    oy.register_kernel(devices_double, bare, "float32", lambda x: x + x)

    def uploads():
        for _ in range(60):
            devices_double(oy.to_device(large, bare))

    assert peak_bytes(uploads) < 20 * large.nbytes


@pytest.mark.parametrize("program", ["streams", "failures", "views", "downloads"])
def test_memory_is_flat_without_a_wait(chip, program):
    x, main = oy.to_device(X, chip), oy.default_stream(chip)

    def streams():
        with oy.use_stream(oy.Stream(chip)) as side:
            side.wait_stream(main)
            ops.abs_max(x)
        main.wait_stream(side)

    def failures():
        with oy.inject_fault(chip, launch=1):
            ops.abs_max(x)

    step = {
        "streams": streams,
        "failures": failures,
        "views": lambda: ops.abs_max(row(x, 1), out=row(x, 2)),
        "downloads": lambda: oy.to_host(x, non_blocking=True),
    }[program]

    def objects_after(steps):
        for _ in range(steps):
            step()
        gc.collect()
        return sys.getallocatedblocks()

    settled = objects_after(200)
    assert objects_after(3000) < settled + 1000
    if program == "failures":
        with pytest.raises(oy.LaunchError, match="Another 3,192 launches failed"):
            oy.synchronize(chip)


def test_no_failure_is_lost_behind_many_others(chip):
    x, events = oy.to_device(X, chip), []
    for _ in range(3):
        for _ in range(20):
            with oy.inject_fault(chip, launch=1):
                ops.abs_max(x)
        events.append(oy.current_stream(chip).record_event())
    for event in events:
        with pytest.raises(oy.LaunchError, match="injected"):
            event.synchronize()
    oy.synchronize(chip)


def test_a_withdrawn_chip_is_not_kept_for_its_queued_work():
    with oy.simulate("brief"):
        oy.register_kernel(devices_double, "brief", "float32", lambda x: x + x)
        devices_double(oy.to_device(X, "brief"))
        device = weakref.ref(oy.as_device("brief").runtime.devices[0])
    gc.collect()
    assert device() is None


def test_a_write_to_a_view_costs_what_the_view_holds():
    for profile in ("sim_xpu", "sim_primitives"):
        with oy.simulate("roomy", profile=profile):
            table, x = oy.empty((1 << 18, 4), "float32", "roomy"), oy.to_device(X, "roomy")
            ops.multiply(x, x, out=row(table, 0))
            peak = peak_bytes(lambda x=x, table=table: ops.multiply(x, x, out=row(table, 7)))
            assert peak < table.nbytes // 16
