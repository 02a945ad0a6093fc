"""The back end under the conformance kit, and under a real model."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

import opyard as oy
import opyard.torch
from opyard import ops
from tests.processes import run

SOURCE = Path(__file__).parents[1] / "csdk.py"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPS = {"add", "gather", "linear", "multiply", "rms_norm", "silu"}


def test_the_command_passes_every_kernel_and_the_runtime():
    done = run(sys.executable, "-m", "opyard", "check", "csdk", "--import", SOURCE, "--json")
    report = json.loads(done.stdout)
    assert {each["op"] for each in report["kernels"] if each["status"] == "passed"} == OPS
    assert report["runtime"]


def test_a_model_generates_the_tokens_of_pytorchs_cpu():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    prompt = AutoTokenizer.from_pretrained(MODEL)("The capital of France", return_tensors="pt")
    settings = {"max_new_tokens": 5, "do_sample": False}
    expected = model.generate(**prompt, **settings).tolist()

    device = opyard.torch.device("csdk:1")
    model.to(device)
    with oy.use_device(fallback="allow"), oy.trace() as log:
        assert model.generate(**prompt.to(device), **settings).tolist() == expected
    on_the_chip = {call.op for call in log.calls if call.backend == "csdk" and not call.fallback}
    assert on_the_chip >= OPS - {"rms_norm"}  # This model spells its norms out.
    assert "linear" not in {call.op for call in log.calls if call.fallback}


def test_an_event_orders_two_queues_even_if_the_first_is_dropped():
    x, second = oy.to_device(np.ones((300, 300), np.float32), "csdk"), oy.Stream("csdk")
    with oy.use_stream(oy.Stream("csdk")):
        product = ops.linear(x, x)
        second.wait_stream(oy.current_stream())
    with oy.use_stream(second):
        assert (oy.to_host(ops.add(product, 1.0)) == 301).all()


def test_memory_is_counted_and_limited():
    oy.synchronize("csdk")
    before = oy.memory_stats("csdk")
    half = oy.empty(before.capacity // 2 + 1, "uint8", "csdk")
    assert oy.memory_stats("csdk").used == before.used + half.nbytes
    with pytest.raises(oy.OutOfMemoryError):
        oy.empty(half.shape, "uint8", "csdk")
    del half
    assert oy.memory_stats("csdk").used == before.used
