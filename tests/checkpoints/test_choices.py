"""Which layers are quantized, in what groups, and what is said about it."""

import re

import numpy as np
import pytest

from opyard.checkpoints import CheckpointError, convert
from opyard.checkpoints.architectures import MODEL_TYPES
from tests.checkpoints.models import (
    LAYER,
    config_of,
    decoded,
    llama,
    load,
    relative_error,
    same,
    save,
    weights,
)
from tests.processes import ROOT


def groups_of(folder):
    return list(config_of(folder)["quantization_config"]["config_groups"].values())


@pytest.mark.parametrize(("width", "size"), [(256, 128), (576, 64), (96, 32)])
def test_the_default_group_divides_the_layers(tmp_path, width, size):
    tensors = {f"{LAYER}.mlp.down_proj.weight": weights((128, width))}
    source = save(tmp_path / "source", tensors)
    assert convert(source, tmp_path / "a", "int4", device="numpy").group_size == size
    assert groups_of(tmp_path / "a")[0]["weights"]["group_size"] == size
    convert(source, tmp_path / "b", "fp8-block", device="numpy")
    (group,) = groups_of(tmp_path / "b")
    assert group["weights"]["block_structure"] == [size, size]
    assert group["input_activations"]["group_size"] == size


def test_a_given_group_size_is_used(source, out):
    report = convert(source, out, "int4", group_size=16)
    assert load(out)[f"{LAYER}.mlp.down_proj.weight_scale"].shape == (192, 8)
    assert "Marlin" in report.notes[0]


def test_a_layer_that_no_group_divides_is_skipped(tmp_path, out):
    original = llama(inner=100)
    report = convert(save(tmp_path / "source", original), out, "mxfp4")
    module = f"{LAYER}.mlp.down_proj"
    assert report.skipped[module] == "32 does not divide its shape"
    assert module in config_of(out)["quantization_config"]["ignore"]
    assert same(load(out)[f"{module}.weight"], original[f"{module}.weight"])


@pytest.mark.parametrize(
    ("skip", "skipped"),
    [
        ("down_proj", {"down_proj"}),
        (["mlp.down_proj.weight", "o_pro?"], {"down_proj", "o_proj"}),
        ("layers.0.mlp", {"gate_proj", "up_proj", "down_proj"}),
        ("k_proj", {"q_proj", "k_proj", "v_proj"}),
        (["lm_head", "embed_tokens"], set()),
    ],
)
def test_skipping_a_layer_skips_those_that_are_fused_with_it(source, out, skip, skipped):
    report = convert(source, out, "int8", skip=skip)
    assert {name.rpartition(".")[2] for name in report.skipped} == {"embed_tokens", *skipped}
    assert set(config_of(out)["quantization_config"]["ignore"]) == {"lm_head", *report.skipped}
    original, tensors = load(source), load(out)
    assert all(same(tensors[f"{x}.weight"], original[f"{x}.weight"]) for x in report.skipped)


@pytest.mark.parametrize(
    ("format", "options", "layouts", "note"),
    [
        ("int4", {}, ["pack-quantized"], None),
        ("nvfp4", {}, ["nvfp4-pack-quantized"], "ignores the global scale"),
        ("int8", {}, ["int-quantized", "pack-quantized"], "so they are in packed int8"),
        ("mxfp8", {}, ["mxfp8-quantized", "float-quantized"], "so they are in fp8-channel"),
        ("mxfp8", {"uniform": True}, ["mxfp8-quantized"], "is for vLLM"),
    ],
)
def test_experts_are_written_as_loaders_read_them_or_the_report_says_so(
    tmp_path, out, format, options, layouts, note
):
    original = llama(experts=2)
    source = save(tmp_path / "source", original, shards=2, model_type="qwen3_moe")
    report = convert(source, out, format, **options)
    assert [group["format"] for group in groups_of(out)] == layouts
    assert [note in each for each in report.notes] == ([True] if note else [])
    assert f"{LAYER}.mlp.gate" in report.skipped
    expert = f"{LAYER}.mlp.experts.1.down_proj"
    values = decoded(load(out), expert)
    assert relative_error(values, original[f"{expert}.weight"]) < 0.11
    convert(out, tmp_path / "back", "bfloat16")
    back = load(tmp_path / "back")[f"{expert}.weight"]
    assert same(back, values.astype(back.dtype))


def test_a_float16_model_is_declared_bfloat16_where_the_loader_needs_that(tmp_path):
    source = save(tmp_path / "source", llama(np.float16), torch_dtype="float16")
    for format, dtype in (("int4", "float16"), ("mxfp4", "bfloat16")):
        report = convert(source, tmp_path / format, format, device="numpy")
        assert config_of(tmp_path / format)["torch_dtype"] == dtype
        assert len(report.notes) == (dtype == "bfloat16")


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("fp4", {}, "must be one of fp8-block, .* not 'fp4'"),
        ("int4", {"group_size": 128}, r"128 does not divide model\.layers\.0\..*_proj"),
        ("int4", {"group_size": 0}, "multiple of 8"),
        ("int4", {"group_size": 12}, "multiple of 8"),
        ("nvfp4", {"group_size": 32}, "always 16"),
        ("int8", {"group_size": 32}, "takes no group size"),
        ("bfloat16", {"skip": "mlp"}, "takes no group size or skip"),
        ("int4", {"skip": "down"}, "'down', matches no layer"),
        ("int4", {"skip": ""}, "'', matches no layer"),
        ("int4", {"skip": "*"}, "no layer to quantize"),
    ],
)
def test_options_that_make_no_sense_are_refused(source, out, format, options, message):
    with pytest.raises(CheckpointError, match=message):
        convert(source, out, format, **options)
    assert list(out.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, r"gpt2 \(GPT2LMHeadModel\)"),
        ({"model_type": None}, "no model_type"),
        ({"model_type": "gpt_oss"}, "converts only to mxfp4"),
        ({"quantization_config": {"quant_method": "fp8"}}, "already quantized"),
    ],
)
def test_a_model_that_might_come_out_wrong_is_refused(tmp_path, out, config, message):
    with pytest.raises(CheckpointError, match=message):
        convert(save(tmp_path / "source", llama(), **config), out, "int4")


def test_the_manual_lists_the_architectures():
    page = (ROOT / "docs/convert.md").read_text(encoding="utf-8")
    words = re.findall(r"\w+", page.partition("## Architectures")[2].partition("\n## ")[0])
    assert set(MODEL_TYPES) <= set(words)
