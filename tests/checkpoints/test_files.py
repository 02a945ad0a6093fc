"""Bad sources are refused, and whatever happens, nothing is lost or left half written."""

import json
import shutil
import signal
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from opyard.checkpoints import CheckpointError, convert
from tests.checkpoints.models import (
    BF16,
    INDEX,
    LAYER,
    contents,
    llama,
    load,
    same,
    save,
    weights,
)
from tests.processes import run_python

SHARD = "model-1.safetensors"
NORM = "model.norm.weight"


def write(name, data):
    return lambda folder: (folder / name).write_bytes(data)


def edit(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


def remove(name):
    return lambda folder: (folder / name).unlink()


def point_index(file, name=NORM):
    def change(text):
        weight_map = {**json.loads(text)["weight_map"], name: file}
        return json.dumps({"weight_map": {x: y for x, y in weight_map.items() if y}}).encode()

    return edit(INDEX, change)


def header(text, data=b""):
    return write(SHARD, len(text).to_bytes(8, "little") + text + data)


def entry(dtype, shape, end):
    return json.dumps({NORM: {"dtype": dtype, "shape": shape, "data_offsets": [0, end]}}).encode()


DAMAGE = {
    "truncated": (edit(SHARD, lambda data: data[:-1]), f"{SHARD} is truncated or damaged"),
    "too long": (edit(SHARD, lambda data: data + b"x"), "truncated or damaged"),
    "empty": (write(SHARD, b""), "truncated or damaged"),
    "a pointer of Git LFS": (write(SHARD, b"version https://git-lfs"), "header claims"),
    "a huge header": (edit(SHARD, lambda data: b"\xff" * 8 + data[8:]), "header claims"),
    "a header that is no JSON": (header(b"{not json}"), "truncated or damaged"),
    "a huge shape": (header(entry("F32", [1 << 40, 1 << 40], 4), b"1234"), "damaged"),
    "a negative shape": (header(entry("F32", [-1], 4), b"1234"), "damaged"),
    "too many axes": (header(entry("F32", [1] * 99, 4), b"1234"), "damaged"),
    "another dtype": (header(entry("C64", [1], 8), b"12345678"), f"C64, the dtype of {NORM}"),
    "a missing shard": (remove(SHARD), f"{SHARD} is missing"),
    "an index that goes up": (point_index("../a.safetensors"), "points outside its folder"),
    "an absolute index": (point_index("/a.safetensors"), "points outside its folder"),
    "an index of pickles": (point_index("a.bin"), "not a .safetensors file"),
    "a name too long for a file": (point_index("a" * 300 + ".safetensors"), "a{300}"),
    "a wrong shard": (point_index("model-0.safetensors"), "the index puts it in model-0"),
    "an unlisted tensor": (point_index(None), f"holds {NORM}, but the index does not list"),
    "a missing tensor": (point_index(SHARD, "extra"), "lacks extra"),
    "a malformed index": (write(INDEX, b'{"weight_map": {"a": 1}}'), "has no weight_map"),
    "a stale index": (write("model.safetensors", b""), "remove the stale one"),
    "no index": (remove(INDEX), "nothing is unpickled"),
    "no config": (remove("config.json"), r"config\.json is missing"),
    "a config that is no JSON": (write("config.json", b"\xff{"), "not valid JSON"),
    "a deep config": (write("config.json", b"[" * 100_000), "not valid JSON"),
    "a config that is a list": (write("config.json", b"[]"), "must hold a JSON object"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_source_is_refused(source, out, damage, message):
    damage(source)
    before = contents(source)
    with pytest.raises(CheckpointError, match=message):
        convert(source, out, "int4")
    assert list(out.parent.iterdir()) == [source]
    assert contents(source) == before


@pytest.mark.parametrize("format", ["int8", "mxfp4", "nvfp4", "bfloat16"])
@pytest.mark.parametrize("name", [f"{LAYER}.self_attn.v_proj.weight", NORM])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_nan_or_infinity_stops_the_run_and_names_the_tensor(tmp_path, out, format, name, value):
    tensors = llama()
    tensors[name].flat[-1] = value
    source = save(tmp_path / "source", tensors, shards=3)
    with pytest.raises(CheckpointError, match=f"the tensor {name} holds NaN or infinity"):
        convert(source, out, format)
    assert list(tmp_path.iterdir()) == [source]


def test_a_finite_value_past_bfloat16_is_not_called_infinite(tmp_path, out):
    tensors = llama(np.float32)
    tensors[NORM][0] = 3.4e38
    with pytest.raises(CheckpointError, match=f"{NORM} is too large for bfloat16"):
        convert(save(tmp_path / "source", tensors), out, "bfloat16")


def test_a_tokenizer_whose_link_is_broken_is_not_dropped_in_silence(source, out):
    (source / "tokenizer.json").symlink_to(source / "gone")
    with pytest.raises(CheckpointError, match=r"tokenizer\.json is a broken link"):
        convert(source, out, "int8")
    assert list(out.parent.iterdir()) == [source]


def test_a_source_that_shrinks_during_the_run_is_noticed(source, out):
    def truncate(done, total):
        (source / "model-2.safetensors").write_bytes(b"")

    with pytest.raises(CheckpointError, match="ends in the middle of"):
        convert(source, out, "int8", progress=truncate)
    assert list(out.parent.iterdir()) == [source]


def test_nothing_is_overwritten(source, out):
    out.mkdir()
    (out / "mine").write_text("precious")
    before = contents(source)
    for target in (out, out / "mine", source, source / "inside"):
        with pytest.raises(ValueError, match=r"not an empty folder|inside the source"):
            convert(source, target, "int8")
    assert contents(out) == {"mine": b"precious"}
    assert contents(source) == before


def test_a_disk_without_room_is_refused_before_any_work(source, out, monkeypatch):
    usage = shutil.disk_usage(source)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(CheckpointError, match="no space left"):
        convert(source, out, "int8")


@pytest.mark.skipif(sys.platform == "win32", reason="needs limits and signals")
@pytest.mark.parametrize(
    ("accident", "status", "leftovers"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))", 1, 0),
        ("os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)", -signal.SIGTERM, 0),
        ("os.kill(os.getpid(), signal.SIGKILL)", -9, 1),
    ],
    ids=["a failed write", "terminated", "killed"],
)
def test_an_accident_in_the_middle_leaves_no_result(source, out, accident, status, leftovers):
    program = f"""
        import os, resource, signal, time
        from opyard.checkpoints import convert

        def progress(done, total):
            {accident}

        convert({str(source)!r}, {str(out)!r}, "int8", device="numpy", progress=progress)
    """
    done = run_python(program, status=status)
    assert status != 1 or f"can't write {out}: File too large" in done.stderr
    assert not out.exists()
    assert len(list(out.parent.iterdir())) == 1 + leftovers


def test_the_tokenizer_is_copied_but_no_other_weights_or_foreign_files(source, out, tmp_path):
    copied = ["tokenizer.json", "merges.txt", "tokenizer.model", "chat_template.jinja", "LICENSE"]
    for name in (*copied, "pytorch_model.bin", "pytorch_model.bin.index.json", "a.safetensors"):
        (source / name).write_text(name)
    (source / "modeling.py").write_text("raise SystemExit('this must not run')")
    (tmp_path / "private").write_text("secret")
    (source / "vocab.json").symlink_to(tmp_path / "private")
    report = convert(source, out, "int8")
    found = contents(out)
    shards = [f"model-{n}.safetensors" for n in range(3)]
    assert found.keys() == {*copied, *shards, INDEX, "config.json", "modeling.py"}
    assert all(found[name] == name.encode() for name in copied)
    assert report.notes == [f"vocab.json was not copied: it links to {tmp_path / 'private'}."]


def test_links_as_in_hugging_faces_cache_and_json_as_windows_saves_it(source, out, tmp_path):
    (source / "tokenizer.json").write_text("{}")
    convert(source, tmp_path / "expected", "int8")
    text = json.dumps(json.loads((source / INDEX).read_text()), indent=1).replace("\n", "\r\n")
    (source / INDEX).write_bytes(text.encode("utf-8-sig"))
    blobs, snapshot = source.rename(tmp_path / "blobs"), tmp_path / "snapshot"
    snapshot.mkdir()
    for path in blobs.iterdir():
        (snapshot / path.name).symlink_to(path)
    convert(snapshot, out, "int8")
    assert contents(out) == contents(tmp_path / "expected")
    assert not any(path.is_symlink() for path in out.iterdir())


def test_empty_scalar_and_integer_tensors_are_kept(tmp_path, out):
    odd = {"scalar": np.array(2.5, np.float32), "steps": np.arange(3), "byte": np.uint8([1])}
    odd[f"{LAYER}.mlp.fc1.weight"] = np.zeros((0, 64), BF16)
    convert(save(tmp_path / "source", llama() | odd), out, "int4")
    convert(out, tmp_path / "back", "bfloat16")
    for tensors in (load(out), load(tmp_path / "back")):
        assert all(same(tensors[name], odd[name]) for name in odd)


@pytest.mark.parametrize("shape", [(1024, 1024), (32, 32768)])
@pytest.mark.parametrize("format", ["fp8-block", "nvfp4"])
def test_memory_does_not_grow_with_a_tensor(tmp_path, shape, format, monkeypatch):
    monkeypatch.setattr("opyard.checkpoints.tensors.TILE_ELEMENTS", 1 << 13)
    x = weights(shape)
    large = save(tmp_path / "large", {f"{LAYER}.mlp.up_proj.weight": x})

    def peak_of_round_trip(name):
        tracemalloc.start()
        try:
            convert(large, tmp_path / name, format)
            convert(tmp_path / name, tmp_path / f"{name}-back", "bfloat16")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    convert(large, tmp_path / "warm", format)
    convert(tmp_path / "warm", tmp_path / "warm-back", "bfloat16")
    assert peak_of_round_trip("measured") < x.nbytes / 4


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for Hugging Face's client, whose repositories are the folders in `tmp_path`."""
    cache = tmp_path / "cache"
    cache.mkdir()

    def snapshot_download(name, allow_patterns, ignore_patterns):
        for path in (tmp_path / name.removeprefix("someone/")).iterdir():
            if any(map(path.match, allow_patterns)):
                shutil.copy(path, cache)
        return str(cache)

    monkeypatch.setitem(
        sys.modules, "huggingface_hub", SimpleNamespace(snapshot_download=snapshot_download)
    )
    return cache


def test_only_the_weights_that_will_be_converted_are_downloaded(hub, source, tmp_path, out):
    save(tmp_path / "gpt2", llama(), model_type="gpt2")
    with pytest.raises(CheckpointError, match="gpt2 is not supported"):
        convert("someone/gpt2", out, "int8")
    with pytest.raises(CheckpointError, match="not a folder, and Hugging Face did not give it"):
        convert("someone/absent", out, "int8")
    assert contents(hub).keys() == {"config.json"}

    needed = contents(source).keys()
    for name in ("consolidated.safetensors", "pytorch_model.bin"):
        (source / name).write_text("the same weights again")
    assert len(convert("someone/source", out, "int8").layers) == 7
    assert contents(hub).keys() == needed
