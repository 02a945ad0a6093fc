"""`load_quantized`, beside transformers on the same checkpoint's decoded weights."""

import copy
import json

import pytest
import torch
from transformers import AutoModelForCausalLM

import opyard as oy
import opyard.torch
from opyard import ops
from opyard.checkpoints import FORMATS, CheckpointError, QuantizedWeight, convert
from opyard.torch import ScaledLinear, load_quantized
from tests.converted.tiny import TOKENS, save_tiny


def converted(folder, model_type, name, **options):
    def with_biases(model):
        for key, parameter in model.named_parameters():
            if key.endswith("bias"):
                parameter.normal_(0, 0.05)

    save_tiny(model_type, folder / "source", change=with_biases)
    convert(folder / "source", folder / name, name, **options)
    return folder / name


@torch.no_grad()
def assert_runs_as_decoded(path):
    """The decoded weights are rounded to bfloat16, and quantizing moves them ten times as far."""
    convert(path, path.with_name("decoded"), "bfloat16")
    plain = AutoModelForCausalLM.from_pretrained(path.with_name("decoded"), dtype=torch.float32)
    model = load_quantized(path, dtype=torch.float32)
    with oy.trace() as log:
        found = model(TOKENS).logits
    wanted = plain(TOKENS).logits
    # In a few tokens, that rounding may change which expert is chosen.
    assert ((found - wanted).norm(dim=-1) / wanted.norm(dim=-1)).quantile(0.9) < 0.005
    assert {call.op for call in log.calls} == {"scaled_matmul"}
    return model


@pytest.mark.parametrize("name", FORMATS[:-1])
def test_each_format(folder, name):
    model = assert_runs_as_decoded(converted(folder, "qwen2", name))
    plain = [key for key, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    assert plain == ["lm_head"]


@pytest.mark.parametrize(
    ("model_type", "name", "skip"),
    [
        ("mixtral", "nvfp4", []),
        ("deepseek_v3", "int8", []),
        ("qwen2_moe", "int4", ["layers.0"]),
        ("gpt_oss", "mxfp4", []),
        ("gpt_neox", "int4", []),
        ("gemma2", "int4", []),
    ],
)
def test_experts_and_renamed_or_tied_weights(folder, model_type, name, skip):
    assert_runs_as_decoded(converted(folder, model_type, name, skip=skip))


def test_a_model_generates_in_its_own_dtype_and_moves_to_a_device(folder):
    model, prompt = load_quantized(converted(folder, "llama", "nvfp4")), TOKENS[:1, :5]
    assert model.dtype == torch.bfloat16
    assert model.generate(prompt, min_new_tokens=3, max_new_tokens=3).shape == (1, 8)
    model = copy.deepcopy(model)
    wanted, device = model.float()(prompt).logits, opyard.torch.device("sim")
    with oy.use_device(fallback="error"):
        found = model.to(device)(prompt.to(device)).logits.cpu()
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def test_a_layer_gives_the_op_s_result_on_any_number_of_pytorch_s_threads():
    x, weights = torch.randn(3, 512), torch.randn(1000, 512).numpy()
    w, w_scale = ops.dynamic_mx_quant(weights, packed=True)
    attrs = {"block_size": (1, 32), "packed": True, "code_dtype": "float4_e2m1fn"}
    layer = ScaledLinear(QuantizedWeight(weights.shape, {"w": w, "w_scale": w_scale}, attrs))
    wanted, usual = ops.scaled_matmul(x.numpy(), w, w_scale, **attrs), torch.get_num_threads()
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            assert (layer(x).numpy() == wanted).all()
    finally:
        torch.set_num_threads(usual)


def test_what_cannot_run_is_refused(folder):
    path = converted(folder, "llama", "int8")
    with pytest.raises(CheckpointError, match="is not quantized"):
        load_quantized(folder / "source")
    with pytest.raises(RuntimeError, match="no gradient"):
        load_quantized(path)(TOKENS).logits.sum().backward()
    config = json.loads((path / "config.json").read_text())
    for change, message in [
        ({"num_hidden_layers": 3}, "lacks model.layers.2"),
        ({"intermediate_size": 64}, "config.json calls for"),
    ]:
        (path / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(CheckpointError, match=message):
            load_quantized(path)
