import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import opyard as oy
from opyard import ops
from opyard.cli.tensor_files import TensorFile, write_tensors
from opyard.ops.formats import CAST_SOURCES, LOGICAL_INPUTS
from opyard.testing import sample_values

SUFFIXES = [".npy", ".npz", ".safetensors"]
X = np.linspace(-3, 3, 128, dtype=np.float32).reshape(2, 64)
ON_NUMPY = ("--device", "numpy")


@pytest.fixture(autouse=True)
def _input(opyard):
    np.save("x.npy", X)


class Explosive:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def write_safetensors(name, header, data):
    text = json.dumps(header).encode()
    Path(name).write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", sorted({*LOGICAL_INPUTS, *CAST_SOURCES}, key=str), ids=str)
def test_every_dtype_survives_or_is_told_where_to_go(dtype, suffix):
    path = Path(f"t{suffix}")
    for shape in [(3, 100), (), (2, 0)]:
        tensor = sample_values(np.random.default_rng(0), dtype, shape)
        if suffix == ".safetensors" and dtype.kind == "c":
            with pytest.raises(ValueError, match=r"use \.npz"):
                write_tensors(path, {"t": tensor})
            assert set(folder()) == {"x.npy"}
            continue
        write_tensors(path, {"t": tensor})
        copy = TensorFile(path)["t"]
        assert (copy.dtype, copy.shape, copy.tobytes()) == (dtype, shape, tensor.tobytes())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2", "float4_e2m1fn", "hifloat8"])
def test_one_runs_output_is_the_nexts_input(opyard, dtype, suffix):
    opyard("run", "cast", "x.npy", f"dtype={dtype}", "-o", f"y{suffix}", *ON_NUMPY)
    opyard("run", "cast", "-o", "z.npy", *ON_NUMPY, f"y{suffix}", "dtype=float32")
    with oy.use_device("numpy"):
        assert np.array_equal(np.load("z.npy"), ops.cast(ops.cast(X, dtype=dtype), dtype="float32"))


def test_a_file_of_several_tensors_gives_them_by_name(opyard):
    written = opyard.json("run", "nvfp4_quant", "x.npy", "-o", "q.safetensors", *ON_NUMPY)
    assert written["outputs"]["scale"] == {"dtype": "float8_e4m3fn", "shape": [2, 4]}
    opyard("run", "nvfp4_dequant", "q.safetensors", "-o", "r.npz", *ON_NUMPY)
    with oy.use_device("numpy"), np.load("r.npz") as restored:
        assert np.array_equal(restored["out"], ops.nvfp4_dequant(*ops.nvfp4_quant(X)))


def test_keys_names_numbers_and_odd_file_names(opyard):
    safetensors.numpy.save_file({"a:b.weight": X, "other": X + 1}, "M=1:2.SafeTensors")
    words = [
        "scale=[0.5,2]",
        "x=M=1:2.SafeTensors:a:b.weight",
        "zero-point=-3",
        "axis=0",
        "dtype=int8",
    ]
    opyard("run", "quantize_affine", *words, "-o", "y.npy", *ON_NUMPY)
    expected = ops.quantize_affine(X, [0.5, 2], -3, axis=0, dtype="int8", device="numpy")
    assert np.array_equal(np.load("y.npy"), expected)


def test_the_safetensors_library_reads_our_dtypes(opyard):
    opyard("run", "dynamic_block_quant", "x.npy", "dst_type=36", "-o", "q.safetensors", *ON_NUMPY)
    stored = dict(safetensors.deserialize(Path("q.safetensors").read_bytes()))
    assert stored["y"]["dtype"] == "F8_E4M3"
    assert (
        stored["y"]["data"] == ops.dynamic_block_quant(X, dst_type=36, device="numpy").y.tobytes()
    )


def test_files_as_others_save_them(opyard):
    np.save("fortran.npy", np.asfortranarray(X.astype(">f4")))
    np.save("bf16.npy", X.astype("bfloat16"))
    np.save("fp8.npy", X.astype("float8_e4m3fn"))
    np.savez_compressed("zipped.npz", X)
    entry = {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}
    write_safetensors("f4.safetensors", {"w": entry}, b"\x72")
    for words, expected in [
        (["fortran.npy"], X),
        (["zipped.npz"], X),
        (["bf16.npy"], X.astype("bfloat16")),
        (["fp8.npy", "--view", "x=float8_e4m3fn"], X.astype("float8_e4m3fn")),
        (["f4.safetensors"], np.array([1, 6])),
    ]:
        opyard("run", "cast", *words, "dtype=float32", "-o", "y.npy", *ON_NUMPY)
        assert np.array_equal(np.load("y.npy"), expected.astype(np.float32))


def test_a_fallback_is_announced_or_refused(opyard):
    words = ["run", "logical_not", "x.npy", "-o", "y.npy", "--device", "sim_xpu"]
    assert "no kernel" in opyard.refusal(*words, "--fallback", "error")
    assert not Path("y.npy").exists()
    assert "no kernel for float32" in opyard.json(*words)["fallback"]
    assert np.array_equal(np.load("y.npy"), X == 0)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_gets_one_line(opyard, suffix):
    path = Path(f"cut{suffix}")
    write_tensors(path, {"x": X})
    data = path.read_bytes()
    for length in (0, 3, 9, 40, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:length])
        assert f"can't read {path}" in opyard.refusal("run", "abs_max", path, "-o", "y.npy")


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_nothing_is_unpickled(opyard, save):
    save("evil", np.array([Explosive()], object))
    (path,) = Path().glob("evil.*")
    assert "pickled" in opyard.refusal("run", "abs_max", path, "-o", "y.npy")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_input_is_never_overwritten(opyard, link):
    if link:
        link("x.npy", "alias.npy")
    before, other = folder(), "alias.npy" if link else "./x.npy"
    for source, output in [("x.npy", other), (other, "x.npy")]:
        assert "would overwrite the input" in opyard.refusal("run", "abs_max", source, "-o", output)
    assert folder() == before


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_output(opyard, monkeypatch, error):
    def fail(_):
        raise error

    Path("y.npz").write_text("earlier")
    before = folder()
    monkeypatch.setattr(os, "fsync", fail)
    status = 2 if isinstance(error, OSError) else 130
    opyard("run", "abs_max", "x.npy", "-o", "y.npz", *ON_NUMPY, status=status)
    assert folder() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("abs_mux x.npy", "Did you mean 'abs_max'"),
        ("abs_max missing.npy", "missing.npy: no such file"),
        ("abs_max x.csv", "must end in .npy"),
        ("abs_max", "the tensor x is required"),
        ("abs_max x.npy x.npy", "too many tensors"),
        ("abs_max x.npy axes=1", "Did you mean 'axis'"),
        ("abs_max x.npy axis=7", "out of range"),
        ("abs_max x.npy axis=0 axis=1", "given twice"),
        ("abs_max x.npy axis=__import__('os')", "must be an integer"),
        ("abs_max x.npy --axis 1", "unrecognized arguments"),
        ("abs_max x.npy --device gpu", "There is no device 'gpu'"),
        ("abs_max two.npz", "name one, as in two.npz:KEY"),
        ("abs_max two.npz:c", "holds a, b, not 'c'"),
        ("abs_max e4m3.npy", "--view x=DTYPE"),
        ("abs_max e5m2.npy", "Use .safetensors"),
        ("abs_max text.npy", "array of numbers"),
        ("abs_max later.safetensors", "version 2"),
        ("abs_max x.npy --view x=int8", "another size"),
        ("quantize_linear x.npy -1.0", "not negative"),
        ("dynamic_mx_quant x.npy", "use .npz or .safetensors"),
        ("abs_max x.npy -o nowhere/y.npy", "there is no folder"),
        ("abs_max x.npy -o y.txt", "must end in .npy"),
        ("abs_max x.npy --import absent", "can't import absent"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(opyard, words, cause):
    np.savez("two.npz", a=X, b=X)
    np.save("e4m3.npy", X.astype("float8_e4m3fn"))
    np.save("e5m2.npy", X.astype("float8_e5m2"))
    np.save("text.npy", np.array(["one"]))
    safetensors.numpy.save_file({"x": X}, "later.safetensors", {"opyard.version": "2"})
    before = folder()
    assert cause in opyard.refusal("run", "-o", "y.npy", *ON_NUMPY, *words.split())
    assert folder() == before
