"""Several kernels for one op and dtype, and kernels that declare their numerics."""

import json
from pathlib import Path

import pytest

import opyard as oy

HABITS = oy.Numerics(flushes_subnormals=True, accumulator="float16", ulps=2)


def kernel(x, *, axis):
    return x


@pytest.fixture(autouse=True)
def _chip():
    with oy.register_backend("chip"):
        rows = {"limits": {"axis": [1]}, "priority": 1, "numerics": HABITS}
        oy.register_kernel("softmax", "chip", "float32", kernel, variant="rows", **rows)
        oy.register_kernel("softmax", "chip", "float32", kernel, limits={"axis": [0]})
        yield


def test_kernels_shows_each_variant_with_its_numerics(opyard):
    records = {each["variant"]: each for each in opyard.json("kernels", "--backend", "chip")}
    assert (records["rows"]["priority"], records[None]["numerics"]) == (1, None)
    habits = {"flushes_subnormals": True, "accumulator": "float16", "ulps": 2}
    assert records["rows"]["numerics"] == habits
    lines = opyard("kernels", "--backend", "chip").out.splitlines()
    (row,) = [line for line in lines if "chip/rows" in line]
    assert "axis: 1; flushes subnormals, accumulates in float16, is within 2 ULPs" in row


def test_a_gap_needs_every_variant_to_be_narrower(opyard):
    words = [
        "kernels",
        "--backend",
        "chip",
        "--against",
        "numpy",
        "--op",
        "softmax",
        "--dtype",
        "float32",
    ]
    assert {gap["backend"] for gap in opyard.json(*words)} == {"chip", "chip/rows"}
    oy.register_kernel("softmax", "chip", "float32", kernel, variant="any", priority=-1)
    assert opyard.json(*words) == []


def test_explain_names_the_variant(opyard):
    words = ["explain", "softmax", "float32[2,3]", "--device", "chip"]
    record = opyard.json(*words)
    assert (record["variant"], record["numerics"]["ulps"]) == ("rows", 2)
    assert opyard.json(*words, "axis=0")["variant"] is None


def test_vectors_cover_every_variant(opyard):
    opyard("vectors", "softmax", "--backend", "chip", "--max-elements", "100", "-o", "v")
    cases = json.loads(Path("v/manifest.json").read_text())["cases"]
    assert {("rows" in case["name"], case["attrs"]["axis"]) for case in cases} == {
        (True, 1),
        (False, 0),
    }
