import json
from pathlib import Path

import numpy as np
import pytest

import opyard as oy

SMALL = ("--max-elements", "1000")


def load(entry, encoding):
    """As a test bench would, from the manifest alone."""
    data = Path("v", entry["file"]).read_bytes()
    if encoding == "hex":
        data = b"".join(
            int(word, 16).to_bytes(entry["itemsize"], "little") for word in data.split()
        )
    return np.frombuffer(data, oy.as_dtype(entry["dtype"])).reshape(entry["shape"])


def manifest():
    return json.loads(Path("v/manifest.json").read_text())


@pytest.mark.parametrize("encoding", ["bin", "hex"])
@pytest.mark.parametrize("op", ["grouped_dynamic_block_quant", "quantize_linear_train"])
def test_the_files_replay_from_the_manifest(opyard, op, encoding):
    done = opyard.json(
        "vectors", op, "--dtype", "bfloat16", "--format", encoding, "-o", "v", *SMALL
    )
    assert (manifest()["version"], len(manifest()["cases"])) == (1, done["cases"])
    for case in manifest()["cases"]:
        inputs = {name: load(entry, encoding) for name, entry in case["inputs"].items()}
        result = oy.dispatch(op, **inputs, **case["attrs"], device="numpy")
        for name, entry in case["outputs"].items():
            assert load(entry, encoding).tobytes() == getattr(result, name).tobytes()


def test_sums_come_with_their_error_bounds(opyard):
    opyard("vectors", "reduce_sum", "--dtype", "float32", "-o", "v", *SMALL)
    for case in manifest()["cases"]:
        x, bound = (load(*case[group].values(), "bin") for group in ("inputs", "error_bounds"))
        axes, keepdims = tuple(case["attrs"]["axis"]), case["attrs"]["keepdims"]
        expected = 1e-6 * np.abs(x.astype(float)).sum(axes, keepdims=keepdims)
        np.testing.assert_allclose(bound, expected)


def test_a_backend_narrows_the_cases(opyard):
    opyard("vectors", "quantize_linear", "--backend", "sim_xpu", "-o", "v", *SMALL)
    kinds = {(case["dtype"], case["attrs"]["round_type"]) for case in manifest()["cases"]}
    assert kinds == {("float32", 0)}


def test_a_folder_with_files_is_left_alone_and_a_failure_leaves_nothing(opyard):
    Path("v").mkdir()
    Path("v/notes.txt").write_text("mine")
    words = ["vectors", "logical_not", "--dtype", "int8"]
    assert "not an empty folder" in opyard.refusal(*words, "-o", "v")
    assert "no case" in opyard.refusal(*words, "-o", "w", "--max-elements", "-1")
    assert [str(path) for path in sorted(Path().rglob("*"))] == ["v", "v/notes.txt"]
