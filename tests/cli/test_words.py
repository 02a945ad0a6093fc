"""Each word of a call is read as what the user meant, or refused."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from opyard.cli.arguments import read_value

X, Y = np.float32([1, 2]), np.float32([10, 100])
TO_FILE = ("-o", "o.npy", "--device", "numpy")


@pytest.fixture(autouse=True)
def _input(opyard):
    np.save("x.npy", X)


def save(name):
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith(".npy"):
        np.save(name, Y)
    else:
        safetensors.numpy.save_file({"w": Y}, name)


@pytest.mark.parametrize("prefix", ["", "y="])
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("2#b.npy", ""),
        ("[3,4]#b.npy", ""),
        ("None#.npy", ""),
        ("2#b.safetensors", ":w"),
        ("lr=1.safetensors", ""),
        ("lr=1.safetensors", ":w"),
        ("lr=0.1/w.safetensors", ":w"),
        ("x=3.safetensors", ":w"),
        ("a.npy:b/w.safetensors", ":w"),
        ("-1.npy", ""),
        ("1if.npy", ""),
    ],
)
def test_a_file_is_read_whatever_its_name(opyard, prefix, name, key):
    save(name)
    opyard("run", "multiply", "x.npy", f"{prefix}{name}{key}", *TO_FILE)
    assert np.load("o.npy").tolist() == [10, 200]


@pytest.mark.parametrize("word", ["2#b.npy", "2#b", "y=2#b.csv", "{}"])
def test_a_missing_file_is_not_taken_for_a_number(opyard, word):
    assert word.removeprefix("y=") in opyard.refusal("run", "multiply", "x.npy", word, *TO_FILE)


def test_a_word_that_could_mean_two_files_is_refused(opyard):
    save("y=x.npy")
    assert "./y=x.npy" in opyard.refusal("run", "multiply", "x.npy", "y=x.npy", *TO_FILE)
    for word, expected in [("./y=x.npy", [10, 200]), ("y=./x.npy", [1, 4])]:
        opyard("run", "multiply", "x.npy", word, *TO_FILE)
        assert np.load("o.npy").tolist() == expected


def test_stray_files_change_no_number_or_attribute(opyard):
    for name in ("2", "axis=0", "keepdims=true"):
        Path(name).touch()
    opyard("run", "multiply", "x.npy", "2", *TO_FILE)
    assert np.load("o.npy").tolist() == [2, 4]
    opyard("run", "abs_max", "x.npy", "keepdims=true", *TO_FILE)
    assert np.load("o.npy").tolist() == [2]
    assert opyard.json("explain", "abs_max", "float32[2,3]", "axis=0")["attrs"]["axis"] == [0]


def test_no_part_of_a_value_is_dropped_as_a_comment(opyard):
    assert "must be an integer" in opyard.refusal("run", "abs_max", "x.npy", "axis=0#1", *TO_FILE)
    assert "no tensor" in opyard.refusal("explain", "multiply", "float32[2]", "2#b")


@pytest.mark.parametrize(
    "words",
    [
        "-1e2 x.npy -o o.npy",
        "-o o.npy -1e2 x.npy",
        "-1e2 -o o.npy x.npy",
        "-o o.npy -- -1e2 x.npy",
        "-1e2 -o o.npy -- x.npy",
    ],
)
def test_tensors_keep_their_order_among_options(opyard, words):
    opyard("run", "--device", "numpy", "subtract", *words.split())
    assert np.load("o.npy").tolist() == [-101, -102]


def test_two_dashes_end_the_options(opyard):
    save("--odd.npy")
    opyard("run", "multiply", *TO_FILE, "x.npy", "--", "--odd.npy")
    assert np.load("o.npy").tolist() == [10, 200]


@pytest.mark.parametrize(
    "words",
    [
        ["check", "numpy", "--op", "logical_not", "--dtype", "bool", "--junit", ""],
        ["vectors", "logical_not", "--dtype", "bool", "-o", "v", "--backend", ""],
    ],
)
def test_an_empty_value_is_not_taken_for_no_option(opyard, words):
    assert opyard.refusal(*words)


SCALARS = st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300)


@settings(derandomize=True, deadline=None)
@given(value=st.recursive(SCALARS, lambda inner: st.lists(inner) | st.tuples(inner), max_leaves=5))
def test_every_literal_reads_back(value):
    assert read_value(repr(value)) == value
