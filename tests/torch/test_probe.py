"""`opyard probe`, its Python function, and the modules in a trace."""

import json
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import opyard as oy
import opyard.torch as oyt
from opyard.checkpoints import open_checkpoint
from opyard.torch.probing.pretrained import probe_pretrained
from opyard.workloads import Workload
from tests.cli.conftest import opyard  # noqa: F401
from tests.pages import blocks_of
from tests.processes import ROOT, run
from tests.torch import architectures
from tests.torch.tiny_models import build


class Net(nn.Module):
    def __init__(self, recompute=False):
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh()) for _ in "ab"
        )
        self.recompute = recompute

    def forward(self, x, shift=0.0):
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if self.recompute else block(x)
        return x.exp() + shift


@pytest.fixture
def saved(tmp_path):
    def save(name, **changes):
        build(name).save_pretrained(tmp_path / name)
        config = tmp_path / name / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | changes))
        return name

    return save


def test_probe_leaves_the_model_and_the_random_numbers_as_they_were():
    model, x = Net().eval(), torch.randn(8, 4)
    before, random = {k: v.clone() for k, v in model.state_dict().items()}, torch.get_rng_state()
    report = oyt.probe(model, (x, 1.0), "sim", verify=True, train=True)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random)
    assert not model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    assert [each.name for each in report.outputs] == ["output", "loss", "gradient norms"]
    assert max(each.relative_error for each in report.outputs) < 1e-4
    assert "adamw" in [row.op for row in report.ported]


def test_a_mistake_in_the_inputs_is_not_blamed_on_a_kernel():
    with pytest.raises(IndexError):
        oyt.probe(nn.Embedding(5, 2), torch.tensor([7]), "sim")


def test_an_op_that_pytorch_ran_on_the_host_is_listed_last():
    def forward(model, x):
        return torch.linalg.eigvalsh(model(x))

    with oy.simulate("bare"):
        report = oyt.probe(nn.Linear(4, 4), torch.randn(4, 4), "bare", forward=forward)
    assert report.missing[0].op == "linear"
    assert report.missing[-1].op.startswith("aten::")
    assert report.missing[-1].signature is None
    assert not any("aten" in repr(entry) for entry in report.workload.entries)


@pytest.mark.parametrize("recompute", [False, True])
def test_any_trace_has_modules_and_its_timeline_nests_them(sim, tmp_path, recompute):
    model, x = Net(recompute).to(sim), torch.randn(8, 4).to(sim)
    with oy.trace() as log:
        model(x).sum().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    places = {(call.op, call.module, call.phase) for call in log.calls}
    assert places >= {
        ("tanh", "blocks.1.3", "forward"),
        ("exp", "", "forward"),
        ("reduce_sum", None, None),
        ("matmul", "blocks.0.0", "backward"),
        ("multiply", "blocks.1.3", "backward"),
        ("add", None, "optimizer"),
    }
    assert not nn.modules.module._global_forward_hooks

    log.save(tmp_path / "trace.json")
    paths, open_events = set(), []
    for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
        start, end = round(1e3 * event["ts"]), round(1e3 * (event["ts"] + event["dur"]))
        open_events = [each for each in open_events if each[1] > start]
        assert all(end <= parent_end for _, parent_end in open_events)
        open_events.append((event["name"], end))
        paths.add(tuple(name for name, _ in open_events))
    assert ("forward", "blocks", "blocks.1", "blocks.1.3", "tanh") in paths
    assert ("backward", "blocks", "blocks.0", "blocks.0.0", "matmul") in paths


@pytest.mark.parametrize("name", ["llama", "resnet", "whisper"])
def test_the_command_verifies_and_records(opyard, saved, name):  # noqa: F811
    words = ["--verify", "--record", "calls.json", "--timeline", "trace.json"]
    result = opyard.json("probe", saved(name), "--device", "sim", *words)
    assert (result["ok"], result["missing"]) == (True, [])
    assert result["outputs"][0]["relative_error"] < 1e-5
    calls = sum(entry.count for entry in Workload.load("calls.json").entries)
    assert calls == sum(row["calls"] for row in result["ported"])
    assert json.loads(Path("trace.json").read_text())["traceEvents"]


def test_the_command_names_a_fault_and_saves_its_reproducer(opyard, saved, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tempfile.tempdir", ".")
    with oy.simulate("faulty"):
        oy.register_kernel("silu", "faulty", ["float32"])(lambda x: x.clip(0))
        text = opyard("probe", saved("llama"), "-d", "faulty", "--verify", status=1).out
        (reproducer,) = Path().glob("opyard_reproducer_*.py")
        with pytest.raises(AssertionError, match="silu"):
            exec(reproducer.read_text(), {})
    assert "First wrong call: silu for float32, in model.layers.0.mlp.act_fn" in text
    assert "The worst is at" in text
    assert text.splitlines()[-1].startswith("logits of the next step")


@pytest.mark.parametrize("name", ["mamba", "t5", "bart", "videomae", "wav2vec2", "modernbert"])
def test_inputs_are_made_for_other_families(tmp_path, name):
    architectures.build(name)[0].save_pretrained(tmp_path)
    options = {"dtype": "float32", "batch": 1, "tokens": 5, "train": False}
    with oy.simulate("bare"):
        report = probe_pretrained(open_checkpoint(tmp_path), oy.as_device("bare"), **options)
    assert report.missing[0].signature


def test_no_code_of_a_model_is_run_and_nothing_is_unpickled(opyard, saved):  # noqa: F811
    code = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    folder = saved("llama", **code, attn_implementation="someone/kernel")
    Path(folder, "own.py").write_text("open('ran', 'w')")
    opyard("probe", folder, "--device", "numpy", "--tokens", "3")
    saved("llama", **code, model_type="own")
    assert "own code is never run" in opyard("probe", folder, status=2).err
    Path(folder, "model.safetensors").rename(Path(folder, "pytorch_model.bin"))
    assert "nothing is unpickled" in opyard.refusal("probe", folder)
    assert not Path("ran").exists()


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_record_never_replaces_the_model(opyard, saved, file, capsys):  # noqa: F811
    folder = saved("llama")
    capsys.readouterr()
    assert "would overwrite" in opyard.refusal("probe", folder, "--record", f"{folder}/{file}")


def test_the_chip_of_the_manual_runs_a_model_from_the_command_line(saved, tmp_path):
    blocks = [block.lstrip() for block in blocks_of(ROOT / "docs/porting.md")]
    (tmp_path / "mychip.py").write_text("".join(x for x in blocks if x.startswith("# mychip.py")))
    command = sys.executable, "-m", "opyard"
    options = ["--import", "mychip.py"]
    words = ["probe", saved("llama"), "--device", "mychip", "--verify", "--record", "calls.json"]
    assert "runs wholly on mychip:0" in run(*command, *words, *options, cwd=tmp_path).stdout
    # A module of this name hides PyTorch.
    (tmp_path / "torch.py").write_text("raise ImportError")
    words = ["check", "mychip", "--workload", "calls.json"]
    assert "failed" not in run(*command, *words, *options, cwd=tmp_path).stdout
