import numpy as np
import pytest

import opyard as oy
from opyard import timing
from opyard.workloads import bench
from opyard.workloads.costs import arithmetic, bytes_moved
from opyard.workloads.entries import make_call
from tests.probe.programs import recorded

QUICK = ["--against", "numpy", "--seconds", "0.0001"]


def linear(x, weight):
    return x @ weight.T


def test_bench_compares_variants_and_shares_out_the_model_s_time(opyard, chip):
    oy.register_kernel("linear", chip, ["float32"])(linear)
    oy.register_kernel("linear", chip, ["float32"], variant="tiled")(linear)
    oy.register_kernel("linear", chip, ["float32"], variant="no", supports=lambda x: "no")(linear)
    recorded().save("calls.json")
    words = ["bench", chip, "--workload", "calls.json", "--op", "linear,gather", *QUICK]
    rows = opyard.json(*words)["results"]
    assert {
        (x["op"], x["backend"], x["variant"], x["chosen"], x["count"], x["unit"]) for x in rows
    } == {
        ("linear", chip, "tiled", True, 3, "GFLOP/s"),
        ("linear", chip, None, False, 3, "GFLOP/s"),
        ("gather", None, None, True, 1, "GB/s"),
    }
    shares = [row["share"] for row in rows if row["chosen"]]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1)
    for row in rows:
        seconds = row["seconds"]
        assert seconds["low"] <= seconds["median"] <= seconds["high"]
        assert seconds["samples"] >= 3
        assert row["ratio"] == seconds["median"] / row["seconds_against"]["median"]
    assert "mychip (not chosen)" in opyard(*words).out


def test_a_wrong_kernel_is_not_timed(opyard, chip):
    oy.register_kernel("negative", chip, ["int8"])(lambda x: -x)
    oy.register_kernel("abs", chip, ["int8"])(lambda x: x)
    wrong, right = opyard.json("bench", chip, *QUICK, status=1)["results"]
    assert (wrong["op"], wrong["seconds"]) == ("abs", None)
    assert "elements are wrong" in wrong["problem"]
    assert right["tensors"]["x"]["shape"] == [1024, 1024]


def test_a_chip_without_kernels_has_nothing_to_time(opyard, chip):
    assert "nothing was timed" in opyard("bench", chip, status=1).out


def test_the_timed_part_waits_for_the_device_and_copies_nothing(chip, monkeypatch):
    events, runtime = [], oy.as_device(chip).runtime

    @oy.register_kernel("gather", chip, ["float32"])
    def gather(x, index):
        events.append("kernel")
        return x[index]

    def time_calls(function, *_, **__):
        with monkeypatch.context() as patch:
            patch.setattr(runtime, "copy_in", pytest.fail)
            patch.setattr(runtime, "copy_out", pytest.fail)
            events.append("start")
            function()
            events.append("stop")
        return timing.Timing(1, 1, 1, 1)

    monkeypatch.setattr(runtime, "checks_values", False)
    monkeypatch.setattr("opyard.workloads.running.time_calls", time_calls)
    bench(chip, recorded(), ops="gather", against="numpy")
    assert events[-5:] == ["start", "kernel", "stop", "start", "stop"]


def test_an_op_without_standard_shapes_is_timed_on_a_case_of_the_kit(chip):
    limits = {"axis": [1]}
    oy.register_kernel(
        "cumsum",
        chip,
        ["int64"],
        limits=limits,
        supports=lambda x: "too long" if x.size > 999 else None,
    )(lambda x, *, axis: np.cumsum(x, axis))
    (result,) = bench(chip, against="numpy", seconds=1e-4)
    assert result.timing
    assert result.call.inputs["x"].size <= 999


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "operations", "elements"),
    [
        ("matmul", {"x": (7, 2), "y": (7, 3)}, {"transpose_x": True}, 2 * 2 * 3 * 7, 14 + 21 + 6),
        ("conv2d", {"x": (1, 4, 3, 3), "weight": (6, 2, 3, 3)}, {"groups": 2}, 2 * 6 * 18, 150),
        ("add", {"x": (5, 1), "y": (3,)}, {}, 15, 5 + 3 + 15),
        ("strided_copy", {"x": (1000,)}, {"shape": (4,), "strides": (2,)}, 0, 8),
    ],
)
def test_costs(op, shapes, attrs, operations, elements):
    call = make_call(op, {name: oy.Layout(x, "float32") for name, x in shapes.items()}, attrs)
    assert (arithmetic(call), bytes_moved(call)) == (operations, 4 * elements)
