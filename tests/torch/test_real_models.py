"""Six published models, unmodified, on every kind of device."""

import copy
import functools
import importlib

import pytest
import torch
import transformers as hf

import opyard as oy
import opyard.torch
from tests.processes import ROOT
from tests.torch.comparing import moved

# transformers and what it imports use much that is deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# No logit may be further from the CPU's than this share of the largest one.
TOLERANCE = 1e-4
IDS = {"input_ids": torch.tensor([[504, 3575, 282, 4649, 314, 7042, 30, 378]])}
IMAGE = {"pixel_values": torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))}
SOUND = {
    "input_features": torch.linspace(-50, 50, 80 * 3000).sin().view(1, 80, 3000),
    "decoder_input_ids": torch.tensor([[50258, 50259, 50359]]),
}
MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": (hf.AutoModelForCausalLM, IDS),
    "distilbert/distilgpt2": (hf.AutoModelForCausalLM, IDS),
    "distilbert/distilbert-base-uncased": (hf.AutoModelForMaskedLM, IDS),
    "microsoft/resnet-50": (hf.AutoModelForImageClassification, IMAGE),
    "google/vit-base-patch16-224": (hf.AutoModelForImageClassification, IMAGE),
    "openai/whisper-tiny": (hf.AutoModelForSpeechSeq2Seq, SOUND),
}
POLICIES = {"cpu": "error", "sim:0": "error", "sim_primitives": "error"}
POLICIES |= {"sim_xpu": "allow", "opencl:0": "allow"}


def outputs(model, inputs):
    """The logits, and the tokens of a greedy search if the model generates any."""
    with torch.no_grad():
        logits = model(**inputs).logits.cpu()
        if not model.can_generate():
            return logits, None
        return logits, model.generate(**inputs, max_new_tokens=4, do_sample=False).tolist()


@functools.lru_cache(maxsize=1)
def on_cpu(name):
    kind, inputs = MODELS[name]
    model = kind.from_pretrained(name, dtype="float32")
    return model, outputs(model, inputs)


@pytest.fixture
def place(request, monkeypatch):
    """The OpenCL example isn't installed here, so that no other test sees its device."""
    if request.param != "opencl:0":
        yield request.param
        return
    monkeypatch.syspath_prepend(ROOT / "examples/opyard-opencl")
    with oy.register_backend(importlib.import_module("opyard_opencl").backend):
        yield request.param


@pytest.mark.parametrize("place", POLICIES, indirect=True)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_cpus_logits_and_tokens(name, place):
    device = opyard.torch.device(place)
    model, (expected, expected_tokens) = on_cpu(name)
    with oy.use_device(fallback=POLICIES[place]):
        logits, tokens = outputs(*moved((model, MODELS[name][1]), device))
    torch.testing.assert_close(logits, expected, rtol=0, atol=TOLERANCE * expected.abs().max())
    assert tokens == expected_tokens


def test_loading_onto_a_device_and_saving_from_it(sim, tmp_path):
    name = "distilbert/distilgpt2"
    model = hf.AutoModelForCausalLM.from_pretrained(name, device_map=sim).train()
    assert model.lm_head.weight is model.transformer.wte.weight
    assert model.device == sim
    model.save_pretrained(tmp_path)
    saved = hf.AutoModelForCausalLM.from_pretrained(tmp_path)
    torch.testing.assert_close(saved.state_dict(), on_cpu(name)[0].state_dict(), rtol=0, atol=0)


def two_steps(model, inputs):
    """The loss and the gradients of each step."""
    optimizer, steps = torch.optim.AdamW(model.train().parameters(), lr=1e-5), []
    torch.manual_seed(0)
    for _ in range(2):
        optimizer.zero_grad()
        loss = model(**inputs).loss
        loss.backward()
        steps.append((loss.item(), {name: p.grad.cpu() for name, p in model.named_parameters()}))
        optimizer.step()
    return steps


def assert_trains_as_on_cpu(device, model, inputs):
    expected = two_steps(copy.deepcopy(model), inputs)
    for (loss, grads), (cpu_loss, cpu_grads) in zip(
        two_steps(*moved((model, inputs), device)), expected, strict=True
    ):
        assert loss == pytest.approx(cpu_loss, rel=1e-5)
        for name, grad in cpu_grads.items():
            assert (grads[name] - grad).abs().max() <= 1e-3 * grad.abs().max(), name


def test_two_adamw_steps_of_distilgpt2_with_dropout(sim):
    model, _ = on_cpu("distilbert/distilgpt2")
    assert_trains_as_on_cpu(sim, model, IDS | {"labels": IDS["input_ids"]})


@pytest.mark.parametrize("place", ["cpu", "sim:0", "sim_primitives"])
def test_two_adamw_steps_of_a_small_resnet(place):
    torch.manual_seed(0)
    config = hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[2, 2], num_labels=5)
    inputs = {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.tensor([0, 3, 1, 4])}
    with oy.use_device(fallback="error"):
        model = hf.ResNetForImageClassification(config)
        assert_trains_as_on_cpu(opyard.torch.device(place), model, inputs)
