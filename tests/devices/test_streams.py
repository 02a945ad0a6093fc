"""Streams, events and races."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from tests.devices.programs import X, devices_double, next_line, values

ORDERINGS = {
    "wait_stream": lambda side: oy.current_stream(side.device).wait_stream(side),
    "wait_event": lambda side: oy.default_stream(side.device).wait_event(side.record_event()),
    "event.wait": lambda side: oy.Event().record(side).wait(),
    "event.synchronize": lambda side: side.record_event().synchronize(),
    "stream.synchronize": lambda side: side.synchronize(),
    "synchronize": lambda side: oy.synchronize(side.device),
    "polling": lambda side: list(iter(side.query, True)),
}


def test_work_runs_only_when_something_waits_for_it(bare):
    runs = []
    oy.register_kernel(devices_double, bare, "float32", lambda x: runs.append(1) or x + x)
    with oy.use_stream(oy.Stream(bare)) as side:
        assert oy.current_stream(bare) == side != oy.default_stream(bare)
        devices_double(oy.to_device(X, bare))
    oy.current_stream(bare).synchronize()
    assert (runs, side.query()) == ([], False)
    side.synchronize()
    assert (runs, side.query()) == ([1], True)


@pytest.mark.parametrize("launches", [0, 1000])
def test_a_missing_synchronize_reads_junk(chip, launches):
    x = oy.to_device(X, chip)
    early = oy.to_host(ops.multiply(x, x), non_blocking=True)[1:]
    for _ in range(launches):
        ops.abs_max(x, out=oy.empty((), "float32", chip))
    oy.Stream(chip).synchronize()
    assert np.isnan(early).all()
    oy.synchronize(chip)
    assert early.tolist() == [4, 9, 16]


def test_a_queued_download_has_the_values_of_its_moment(chip):
    x = oy.to_device(X, chip)
    before = oy.to_host(x, non_blocking=True)
    assert values(ops.multiply(x, x, out=x)) == [1, 4, 9, 16]
    assert before.tolist() == X.tolist()


@pytest.mark.parametrize("order", ORDERINGS.values(), ids=ORDERINGS)
def test_a_missing_wait_is_a_race_and_any_ordering_mends_it(chip, order):
    x = oy.to_device(X, chip)
    with oy.use_stream(oy.Stream(chip)) as side:
        line = next_line()
        squares = ops.multiply(x, x)
    report = rf"(?s)^abs_max: a race on buffer 2 .*multiply, queued on stream 1 of chip:0 at {line}"
    with pytest.raises(oy.RaceError, match=report):
        ops.abs_max(squares)
    with pytest.raises(oy.RaceError, match="read by to_host"):
        oy.to_host(squares)
    with pytest.raises(oy.RaceError, match="It is read by multiply"):
        ops.multiply(x, 2.0, out=x)
    order(side)
    ops.multiply(x, 2.0, out=x)
    assert values(ops.abs_max(squares)) == 16


def test_a_lucky_order_is_still_a_race(chip):
    x = oy.to_device(X, chip)
    with oy.use_stream(oy.Stream(chip)):
        squares = ops.multiply(x, x)
    for _ in range(1000):  # the queue overflows, so the squares have been computed
        ops.abs_max(x)
    with pytest.raises(oy.RaceError):
        ops.abs_max(squares)


def test_an_event_of_another_device_orders_too(chip):
    early = oy.to_host(oy.to_device(X, chip), non_blocking=True)
    oy.Stream("chip:1").wait_stream(oy.current_stream(chip))
    assert early.tolist() == X.tolist()


def test_misuse_is_refused():
    with pytest.raises(oy.DeviceError, match="never recorded"):
        oy.Stream("sim").wait_event(oy.Event())
    with pytest.raises(oy.DeviceError, match="cpu works on host memory"):
        oy.Stream("cpu")
    with pytest.raises(TypeError, match=r"oy\.Stream"), oy.use_stream("sim"):
        pass


THREE = st.integers(0, 2)
STEPS = st.tuples(st.sampled_from(["op", "op", "record", "wait", "sync"]), THREE, THREE, THREE)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(STEPS, min_size=8, max_size=30))
def test_races_are_exactly_the_unordered_conflicts(steps):
    """The oracle keeps no clocks, but the whole set of earlier steps behind each stream."""
    with oy.simulate("racy"):
        oy.register_kernel(devices_double, "racy", "float32", lambda x: x + x)
        streams = [oy.Stream("racy") for _ in range(3)]
        arrays, expected = [oy.to_device(X, "racy") for _ in range(3)], [X] * 3
        behind, host, done = [set(), set(), set()], set(), []
        events = [(stream.record_event(), set()) for stream in streams]
        for kind, s, a, b in steps:
            if kind == "record":
                events[a] = streams[s].record_event(), set(behind[s])
            elif kind == "wait":
                streams[s].wait_event(events[a][0])
                behind[s] |= events[a][1]
            elif kind == "sync":
                events[a][0].synchronize()
                host |= events[a][1]
            else:
                b = (a + 1 + b % 2) % 3  # in place would be two steps, a launch and a copy
                rivals = {
                    i for i, (read, wrote) in enumerate(done) if wrote == a or b in (read, wrote)
                }
                with oy.use_stream(streams[s]):
                    if rivals - behind[s] - host:
                        with pytest.raises(oy.RaceError):
                            devices_double(arrays[a], out=arrays[b])
                        continue
                    devices_double(arrays[a], out=arrays[b])
                behind[s].add(len(done))
                done.append((a, b))
                expected[b] = 2 * expected[a]
        oy.synchronize("racy")
        assert [values(each) for each in arrays] == [each.tolist() for each in expected]


def test_threads_share_a_device(chip):
    def work(factor):
        stream = oy.Stream(chip) if factor % 2 else oy.default_stream(chip)
        with oy.use_stream(stream):
            x = oy.to_device(X, chip)
            return {values(ops.abs_max(ops.multiply(x, float(factor)))) for _ in range(100)}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{4 * factor} for factor in range(8)]
    assert oy.memory_stats(chip).used == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_finishes_the_work_that_another_thread_was_running(bare):
    started, forked = threading.Event(), threading.Event()

    def slow_at_first(x):
        if not started.is_set():
            started.set()
            forked.wait()
        return x + x

    def in_child():
        assert values(result) == [2, -4, 6, -8]

    oy.register_kernel(devices_double, bare, "float32", slow_at_first)
    result = devices_double(oy.to_device(X, bare))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(oy.synchronize, bare)
        started.wait()
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        forked.set()
    child.join(60)
    assert child.exitcode == 0


def test_a_stream_implies_its_device_where_the_default_is_the_host(chip):
    first, second = oy.Stream(chip), oy.Stream("chip:1")
    with oy.use_stream(first), oy.use_stream(second):
        assert oy.current_stream() == second
        with oy.use_stream(first):
            doubled = ops.multiply(oy.to_device(X, chip), 2.0)
            event = oy.Event().record()
    event.wait()
    assert (oy.to_host(doubled) == 2 * X).all()


def test_streams_and_events_are_not_taken_for_each_other(chip):
    stream = oy.Stream(chip)
    event = stream.record_event()
    for method, wrong in [
        (stream.wait_event, stream),
        (stream.wait_stream, event),
        (event.record, chip),
        (event.wait, event),
    ]:
        with pytest.raises(TypeError, match=f"^{method.__name__} takes an oy"):
            method(wrong)
