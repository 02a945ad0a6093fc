"""Ops that take a list, change a tensor in place, or take no tensor."""

import json
from pathlib import Path

import numpy as np
import pytest

import opyard as oy

A, B = np.float32([[1, 2], [3, 4]]), np.float32([[5, 6]])


@pytest.fixture(autouse=True)
def _inputs(opyard):
    np.save("a.npy", A)
    np.save("b.npy", B)


@pytest.fixture(params=["numpy", "sim:1"])
def result(request, opyard):
    def run(words):
        opyard("run", *words.split(), "-o", "y.npy", "--device", request.param)
        return np.load("y.npy").tolist()

    return run


def test_a_list_takes_its_tensors_in_order(result):
    assert result("concat b.npy a.npy b.npy") == [[5, 6], [1, 2], [3, 4], [5, 6]]
    assert result("concat xs=a.npy axis=1 xs=a.npy") == [[1, 2, 1, 2], [3, 4, 3, 4]]
    assert result("concat b.npy") == [[5, 6]]
    assert result("concat [1,2] [3]") == [1, 2, 3]


def test_a_view_applies_to_a_whole_list(result):
    np.save("codes.npy", np.uint8([255]))
    assert result("concat codes.npy codes.npy --view xs=int8") == [-1, -1]


@pytest.mark.parametrize("saved", [A, np.asfortranarray(A), A.astype(">f4")], ids=["C", "F", "big"])
def test_a_changed_tensor_goes_to_the_output_and_not_to_its_file(result, saved):
    np.save("a.npy", saved)
    assert result("scatter a.npy [1] b.npy reduce=add") == [[1, 2], [8, 10]]
    assert np.array_equal(np.load("a.npy"), A)


def test_a_changed_tensor_may_be_written_out_as_a_list(result):
    assert result("scatter [1,2,3] [2] [9]") == [1, 2, 9]


def test_changed_tensors_keep_their_names_so_that_steps_can_follow_each_other(opyard):
    state = {"param": A.copy(), "moment1": np.zeros_like(A), "moment2": np.zeros_like(A)}
    np.savez("0.npz", **state)
    for step in (1, 2):
        words = [f"{step - 1}.npz", "a.npy", f"step={step}", "-o", f"{step}.npz", "-d", "numpy"]
        opyard("run", "adamw", *words)
        oy.ops.adamw(grad=A, **state, step=step, device="numpy")
    with np.load("2.npz") as written:
        np.testing.assert_equal(dict(written), state)


def test_an_op_needs_no_tensor(result):
    assert result("arange count=3 start=5") == [5, 6, 7]
    assert result("full shape=1,2 value=-inf") == [[-np.inf, -np.inf]]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("concat", "at least one tensor"),
        ("concat a.npy xs=b.npy", "with xs= or all without"),
        ("concat a.npy fp8.npy", "--view xs=DTYPE"),
        ("arange 3", "takes no tensor"),
    ],
)
def test_a_mistake_gets_one_line(opyard, words, cause):
    np.save("fp8.npy", A.astype("float8_e4m3fn"))
    assert cause in opyard.refusal("run", *words.split(), "-o", "y.npy")


@pytest.mark.parametrize(
    ("words", "inputs", "outputs"),
    [
        ("concat int8[2] int8[3]", ["xs[0]", "xs[1]"], {"out": [5]}),
        ("scatter int8[4] int64[1] int8[1]", ["x", "index", "values"], {"x": [4]}),
        ("arange count=3", [], {"out": [3]}),
    ],
)
def test_explain_and_kernels_describe_them(opyard, words, inputs, outputs):
    record = opyard.json("explain", *words.split(), "--device", "sim")
    assert (list(record["inputs"]), record["backend"]) == (inputs, "sim")
    assert {name: spec["shape"] for name, spec in record["outputs"].items()} == outputs
    (kernel,) = opyard.json(
        "kernels", "--op", record["op"], "--backend", "numpy", "--dtype", "int8"
    )
    assert kernel["tensors_not_taken"] == kernel["attrs_at_default_only"] == []


def exported(opyard, op):
    """The inputs, attributes and outputs of each int32 case."""

    def load(entries):
        return {
            name: np.fromfile(Path("v", entry["file"]), entry["dtype"]).reshape(entry["shape"])
            for name, entry in entries.items()
        }

    opyard("vectors", op, "--dtype", "int32", "--max-elements", "300", "-o", "v")
    cases = json.loads(Path("v/manifest.json").read_text())["cases"]
    assert cases
    return [(load(case["inputs"]), case["attrs"], load(case["outputs"])) for case in cases]


def test_vectors_give_a_list_in_order(opyard):
    for inputs, attrs, outputs in exported(opyard, "concat"):
        xs = [inputs[f"xs[{index}]"] for index in range(len(inputs))]
        assert np.array_equal(outputs["out"], np.concatenate(xs, attrs["axis"]))


def test_vectors_give_a_changed_tensor_before_and_after(opyard):
    cases = exported(opyard, "scatter")
    assert any(not np.array_equal(inputs["x"], outputs["x"]) for inputs, _, outputs in cases)
    for inputs, attrs, outputs in cases:
        assert np.array_equal(oy.ops.scatter(**inputs, **attrs, device="numpy"), outputs["x"])


def test_vectors_need_no_input(opyard):
    for inputs, attrs, outputs in exported(opyard, "full"):
        assert inputs == {}
        assert np.array_equal(outputs["out"], np.full(attrs["shape"], attrs["value"]))
