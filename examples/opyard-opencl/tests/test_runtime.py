"""Buffers, queues and events on a real driver."""

import ast
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import opyard_opencl
import pytest

import opyard as oy
from opyard import ops
from opyard.testing import check_runtime

DEVICE = "opencl:0"
ONES = np.ones(1 << 20, np.float32)


def test_the_entry_point_gives_a_device():
    assert DEVICE in oy.devices()
    assert oy.as_device(DEVICE).runtime is opyard_opencl.backend.runtime


def test_the_runtime_passes_the_kit():
    results = check_runtime(DEVICE)
    assert results
    assert [each for each in results if not each.ok] == []


def test_only_public_names_are_used():
    for path in Path(opyard_opencl.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not (node.module or "").startswith("opyard")
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "oy":
                assert node.attr in oy.__all__


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)])
def test_arrays_come_back_unchanged(shape):
    x = np.random.default_rng(0).standard_normal(shape).T
    np.testing.assert_array_equal(oy.to_host(oy.to_device(x, DEVICE)), x, strict=True)


def test_an_event_orders_two_queues():
    x, first, second = oy.to_device(ONES, DEVICE), oy.Stream(DEVICE), oy.Stream(DEVICE)
    with oy.use_stream(first):
        codes = ops.quantize_linear(x, 127.0)
    second.wait_stream(first)
    with oy.use_stream(second):
        norm = oy.to_host(ops.squared_l2_norm(codes), non_blocking=True)
    while not second.query():
        pass
    assert norm.tolist() == [ONES.size]


def test_synchronize_waits_for_a_dropped_stream_and_freed_inputs():
    with oy.use_stream(oy.Stream(DEVICE)):
        norm = oy.to_host(ops.squared_l2_norm(oy.to_device(ONES, DEVICE)), non_blocking=True)
    oy.synchronize(DEVICE)
    assert norm.tolist() == [ONES.size]


def test_out_may_be_an_input():
    x = oy.to_device(np.array([True, False]), DEVICE)
    assert ops.logical_not(x, out=x) is x
    assert oy.to_host(x).tolist() == [False, True]


def test_memory_is_counted_and_limited():
    before = oy.memory_stats(DEVICE)
    x = oy.to_device(ONES, DEVICE)
    assert oy.memory_stats(DEVICE).used == before.used + x.nbytes
    del x
    with pytest.raises(oy.OutOfMemoryError, match="opencl:0 has room for"):
        oy.empty(before.capacity + 1, "uint8", DEVICE)
    assert oy.memory_stats(DEVICE).used == before.used


def test_threads_share_kernels():
    def norm(size):
        return ops.squared_l2_norm(ONES[:size], device=DEVICE).item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(norm, range(300))) == list(range(300))
