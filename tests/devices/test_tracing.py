"""Traces, their table and their file."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import opyard as oy
from opyard import ops
from tests.devices.programs import X, devices_double


def test_host_arrays_are_copied_and_device_arrays_are_not():
    t = oy.to_device(X, "sim")
    with oy.trace() as outer:
        with oy.trace() as inner:
            norm = ops.squared_l2_norm(t)
        ops.squared_l2_norm(X, device="sim")
        oy.to_host(norm)
    ops.squared_l2_norm(t)
    assert [(c.op, c.backend, c.fallback) for c in inner.calls] == [
        ("squared_l2_norm", "sim", None)
    ]
    assert (inner.bytes_copied, outer.bytes_copied) == (0, 24)
    assert [call.bytes_copied for call in outer.calls] == [0, 20]
    assert [(copy.direction, copy.op) for copy in outer.copies] == [
        ("to_device", "squared_l2_norm"),
        ("to_host", "squared_l2_norm"),
        ("to_host", None),
    ]


def test_a_decomposition_comes_before_its_parts():
    with oy.trace() as log:
        ops.squared_l2_norm(X.astype("bfloat16"), device="sim_xpu")
    assert [(call.depth, call.decomposed) for call in log.calls] == [(0, True), *[(1, False)] * 3]
    assert (log.fallbacks, log.bytes_copied) == ([], 12)


def test_a_trace_follows_its_own_thread_and_ends_with_its_block():
    async def call_later():
        ops.abs_max(X, device="numpy")

    async def main():
        with oy.trace() as log, ThreadPoolExecutor(1) as pool:
            await asyncio.create_task(call_later())
            pool.submit(lambda: ops.reduce_sum(X, device="numpy")).result()
            straggler = asyncio.create_task(call_later())
        await straggler
        return log

    assert [call.op for call in asyncio.run(main()).calls] == ["abs_max"]


def porting_session():
    small, large = oy.to_device(X, "sim_xpu"), oy.to_device(np.tile(X, 250), "sim_xpu")
    with oy.use_device(fallback="allow"), oy.trace() as log:
        ops.abs_max(large)
        for _ in range(3):
            devices_double(small)
        ops.quantize_linear(large, 2.0, round_type=1)
    return log


def test_the_table_begins_with_the_costliest_fallback():
    _, first, second, third, totals = str(porting_session()).splitlines()
    assert first.split()[:3] == ["quantize_linear", "float32", "sim_xpu:0"]
    assert first.endswith("round_type=1 is outside the kernel's limits (0)")
    assert second.split()[:6] == ["devices_double", "float32", "sim_xpu:0", "numpy", "3", "96"]
    assert third.startswith("abs_max")
    assert totals.startswith("calls: 5, fallbacks: 4, bytes copied: 8,096 (4,048 to devices")


def test_a_reason_is_printed_as_written(bare):
    reason = "[bold]x[/oops] :smile:"
    oy.register_kernel(devices_double, bare, "float32", lambda x: x, supports=lambda x: reason)
    with oy.use_device(bare, fallback="allow"), oy.trace() as log:
        devices_double(X)
    assert reason in str(log)


def test_the_saved_file_nests_copies_inside_their_calls(tmp_path):
    porting_session().save(tmp_path / "trace.json")
    saved = json.loads((tmp_path / "trace.json").read_text())
    assert saved["otherData"] == {"opyard_trace_version": 1}
    assert all(
        {"name", "ph", "ts", "dur", "pid", "tid"} <= each.keys() for each in saved["traceEvents"]
    )
    call, down, up = saved["traceEvents"][-3:]
    assert (call["name"], call["cat"], down["args"]["bytes"]) == (
        "quantize_linear",
        "fallback",
        4000,
    )
    assert call["ts"] <= down["ts"] <= up["ts"] + up["dur"] <= call["ts"] + call["dur"]


def test_an_empty_trace_prints_and_saves(tmp_path):
    with oy.trace() as log:
        pass
    log.save(tmp_path / "trace.json")
    assert "calls: 0" in str(log)
