import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.ops.compare import assert_same_bits

THREADS = 8


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def constant(value):
    return lambda x, y: np.full_like(x, value)


def test_threads_dispatch_while_another_registers_and_undoes_kernels():
    done, start = threading.Event(), threading.Barrier(THREADS + 1)
    x = np.ones(2, np.float32)

    def dispatch():
        seen = set()
        start.wait()
        while not done.is_set():
            seen.update(ops.multiply(x, x, device="busy").tolist())
        return seen

    with oy.register_backend("busy", inherits="numpy"), ThreadPoolExecutor(THREADS) as pool:
        callers = [pool.submit(dispatch) for _ in range(THREADS)]
        start.wait()
        try:
            for value in range(2, 200):
                # Whatever the others are planning, a change shows as soon as it has returned.
                with oy.register_kernel(ops.multiply, "busy", "float32", constant(value)):
                    assert ops.multiply(x, x, device="busy")[0] == value
                assert ops.multiply(x, x, device="busy")[0] == 1
        finally:
            done.set()
        assert set().union(*[caller.result() for caller in callers]) <= set(range(1, 200))


def test_of_threads_that_race_for_one_key_exactly_one_wins():
    start = threading.Barrier(THREADS)

    def register(value):
        start.wait()
        oy.register_kernel(ops.multiply, "contested", ["float32", "float64"], constant(value))

    with oy.register_backend("contested"), ThreadPoolExecutor(THREADS) as pool:
        errors = [race.exception() for race in [pool.submit(register, n) for n in range(THREADS)]]
        results = [ops.multiply(x, x, device="contested") for x in (np.float32(1), np.float64(1))]
    assert results == [errors.index(None)] * 2
    assert sum(isinstance(error, oy.DuplicateKernelError) for error in errors) == THREADS - 1


@pytest.mark.parametrize("device", ["numba", "sim:0"])
def test_large_ops_from_many_threads_give_the_usual_values(device):
    inputs = np.random.default_rng(0).standard_normal((THREADS, 1 << 19), np.float32)

    def convert(x):
        return [ops.cast(x, dtype="float8_e4m3fn", device=device) for _ in range(10)]

    with ThreadPoolExecutor(THREADS) as pool:
        for x, results in zip(inputs, pool.map(convert, inputs), strict=True):
            expected = x.astype("float8_e4m3fn")
            for result in results:
                assert_same_bits(result, expected)


def backend_of_a_call():
    with oy.trace() as log:
        ops.logical_not([1.0])
    (call,) = log.calls
    return call.backend


def test_a_thread_waiting_in_a_scope_does_not_move_another():
    inside, finished = threading.Event(), threading.Event()

    def wait_in_a_scope():
        with oy.use_device("sim:1"):
            inside.set()
            finished.wait()
            return backend_of_a_call()

    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(wait_in_a_scope)
        inside.wait()
        try:
            assert (oy.current_device(), backend_of_a_call()) == ("cpu", "numba")
        finally:
            finished.set()
        assert waiter.result() == "sim"


def test_interleaved_tasks_keep_their_own_scopes_and_traces():
    async def work(device):
        with oy.use_device(device), oy.trace() as log:
            for _ in range(5):
                await asyncio.sleep(0)
                ops.logical_not([True])
        return [call.backend for call in log.calls]

    async def main():
        return await asyncio.gather(*map(work, ["sim:1", None, "numpy", "sim_npu"]))

    assert asyncio.run(main()) == [[name] * 5 for name in ("sim", "numba", "numpy", "sim_npu")]
