"""examples/quantize_weights.py, run as a user would on small generated checkpoints."""

import json
import re
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.processes import ROOT, environment, run


def quantize(*arguments, status=0):
    command = sys.executable, ROOT / "examples/quantize_weights.py", *arguments
    return run(*command, status=status, env=environment(COLUMNS=200, HF_HUB_OFFLINE=1))


def table(done):
    """Each format's bits per weight, error in percent, and digest."""
    rows = re.findall(r"^(.+?) +([\d.]+) +([\d.]+)% .* ([0-9a-f]{16}) *$", done.stdout, re.M)
    assert rows, done.stdout
    return {name: (float(bits), float(error), digest) for name, bits, error, digest in rows}


@pytest.fixture
def tensors():
    rng = np.random.default_rng(0)
    return {
        "up": rng.standard_normal((192, 256)).astype(ml_dtypes.bfloat16),
        "experts": rng.standard_normal((2, 64, 128)).astype(ml_dtypes.bfloat16),
        "norm": np.ones(8, np.float32),
        "positions": np.zeros((1, 8), np.int64),
    }


@pytest.fixture
def model(tmp_path, tensors):
    save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_devices_give_the_same_bytes_and_name_their_kernels(model):
    backends = {"numpy": "numpy", "cpu": "numba", "sim:0": "sim"}
    runs = {device: quantize(model, "--device", device) for device in backends}
    assert table(runs["numpy"]) == table(runs["cpu"]) == table(runs["sim:0"])
    for device, backend in backends.items():
        assert f"2 x dynamic_block_quant (bfloat16) on {backend}\n" in runs[device].stdout
        assert "2 matrices, 65,536 weights, 0.1 MB; 2 other tensors" in runs[device].stdout


def test_the_error_is_that_of_ml_dtypes(tmp_path):
    x = np.random.default_rng(1).standard_normal((100, 100), np.float32)
    scale = np.abs(x).max() / 448
    restored = (x / scale).astype(ml_dtypes.float8_e4m3fn).astype(np.float32) * scale
    save_file({"w": x, "[red]broken": x * np.inf}, tmp_path / "m.safetensors")
    done = quantize(tmp_path, "--device", "numpy")
    ((_, error, _),) = table(done).values()
    assert error == pytest.approx(100 * np.linalg.norm(x - restored) / np.linalg.norm(x), abs=0.005)
    assert "'[red]broken' holds NaN or infinity" in done.stdout


def test_shards_read_as_one_file_and_the_digest_follows_the_weights(tmp_path, tensors, model):
    folder = tmp_path / "sharded"
    folder.mkdir()
    shards = {name: f"part{-index}.safetensors" for index, name in enumerate(tensors)}
    for name, shard in shards.items():
        save_file({name: tensors[name]}, folder / shard)
    save_file(tensors, folder / "not-in-the-index.safetensors")
    index = json.dumps({"weight_map": shards})
    (folder / "model.safetensors.index.json").write_text(index, encoding="utf-8-sig")
    whole = table(quantize(model, "--device", "numpy"))
    assert table(quantize(folder, "--device", "numpy")) == whole
    save_file({"up": -tensors["up"]}, folder / shards["up"])
    assert table(quantize(folder, "--device", "numpy")) != whole


def test_the_comparison_counts_the_scales(model):
    rows = table(quantize(model, "--device", "numpy", "--compare"))
    names = "MXFP4", "NVFP4", "MXFP6 e2m3", "MXFP8 e4m3", "int8, 1 x 128 blocks"
    assert [rows[name][0] for name in names] == [4.25, 4.5, 6.25, 8.25, 8.25]
    assert rows["MXFP4"][1] > rows["NVFP4"][1] > rows["MXFP8 e4m3"][1] > rows[names[-1]][1] > 0
    assert rows["HiF8, 128 x 128 blocks"][1] > rows["HiF8, peak under 16"][1]


def test_bad_input_is_explained(tmp_path, model):
    (tmp_path / "cut.safetensors").write_bytes(model.read_bytes()[:-9])
    (tmp_path / "config.json").write_text("[]")
    (tmp_path / "empty").mkdir()
    for arguments, message in (
        ([tmp_path / "absent.safetensors"], "no such file"),
        ([tmp_path / "cut.safetensors"], "cannot read"),
        ([tmp_path / "config.json"], "not an index of shards"),
        ([tmp_path / "empty"], "holds no float16, bfloat16 or float32 matrix"),
        ([model, "--device", "gpu"], "gpu"),
    ):
        stderr = quantize(*arguments, status=1).stderr
        assert message in stderr
        assert "Traceback" not in stderr
