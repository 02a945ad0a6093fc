"""Small sharded models of every architecture, and the way back from other tools' output."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from opyard.checkpoints import convert
from opyard.checkpoints.architectures import GPT_OSS, MODEL_TYPES
from tests.checkpoints.models import contents
from tests.converted.loading import (
    PRESETS,
    convert_with_peer,
    divergence,
    load,
    predict,
    same_weights,
)
from tests.converted.tiny import TOKENS, save_tiny

# The relative error that each format leaves in a matrix of Gaussian weights, with some room.
ERRORS = dict(zip(PRESETS, (0.03, 0.03, 0.01, 0.11, 0.03, 0.13, 0.09), strict=True))


def round_trip(folder, original, format, *, is_readable=True, **options):
    """Convert there and back. transformers must load both, and find the same weights in them."""
    report = convert(folder / "source", folder / "ours", format, **options)
    convert(folder / "ours", folder / "back", "bfloat16")
    model, back = load(folder / "ours"), load(folder / "back")
    restored = back.state_dict()
    for name, x in original.state_dict().items():
        assert (restored[name].float() - x.float()).norm() <= ERRORS[format] * x.float().norm()
    expected, found = predict(original, TOKENS), predict(model, TOKENS)
    assert divergence(expected, predict(back, TOKENS)) < 0.1
    if is_readable:
        assert divergence(expected, found) < 0.1
        assert original.dtype != torch.bfloat16 or same_weights(back, model)
    return report


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_every_listed_architecture_loads(folder, model_type):
    original = save_tiny(model_type, folder / "source")
    report = round_trip(folder, original, "mxfp4")
    left = [name for name in report.skipped if ".layers." in name]
    assert model_type == GPT_OSS or all(name.endswith("gate") for name in left)


@pytest.mark.parametrize("format", PRESETS)
def test_a_mixture_of_experts_loads_and_is_as_good_as_the_peers(folder, format):
    original = save_tiny("qwen3_moe", folder / "source")
    report = round_trip(folder, original, format, is_readable=format != "nvfp4")
    assert format != "nvfp4" or "ignores the global scale" in report.notes[0]
    # transformers can't load most of the peer's experts, so its weights come by the way back.
    convert_with_peer(folder / "source", folder / "peer", PRESETS[format], 128)
    convert(folder / "peer", folder / "peer-back", "bfloat16")
    ours, peer = (
        divergence(predict(original, TOKENS), predict(load(folder / name), TOKENS))
        for name in ("back", "peer-back")
    )
    assert ours < 1.25 * peer + 1e-4


@pytest.mark.parametrize("format", ["fp8-block", "int8", "mxfp8"])
def test_transformers_still_cannot_load_the_experts_that_get_another_scheme(folder, format):
    save_tiny("qwen3_moe", folder / "source")
    convert(folder / "source", folder / "ours", format, uniform=True)
    with pytest.raises(RuntimeError, match="conversion of the weights"):
        load(folder / "ours")


@pytest.mark.parametrize(
    ("format", "skip"), [("int4", "experts"), ("fp8-channel", "layers.0"), ("int4", "k_proj")]
)
def test_skipped_layers_load(folder, format, skip):
    round_trip(folder, save_tiny("qwen3_moe", folder / "source"), format, skip=skip)


def test_experts_that_are_saved_as_stacks_load(folder):
    original = save_tiny("qwen3_moe", folder / "source", save_original_format=False)
    round_trip(folder, original, "int4")


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("format", PRESETS)
def test_other_dtypes_and_rows_of_zeros_load(folder, format, dtype):
    def zero_some_rows(model):
        model.model.layers[0].mlp.up_proj.weight[:130] = 0

    round_trip(folder, save_tiny("llama", folder / "source", dtype, zero_some_rows), format)


@pytest.mark.parametrize("preset", [*PRESETS.values(), "W8A16", "W4A16_ASYM", "W4A8", "MXFP4"])
def test_the_way_back_from_llmcompressor_is_exact(folder, preset):
    save_tiny("llama", folder / "source")
    # Blocks of 96 leave short ones at the edges.
    convert_with_peer(folder / "source", folder / "peer", preset, 96 if "BLOCK" in preset else 64)
    convert(folder / "peer", folder / "back", "bfloat16")
    assert same_weights(load(folder / "back"), load(folder / "peer", dequantize=True))


def test_the_way_back_from_fine_grained_fp8_is_what_transformers_loads(folder):
    save_tiny("qwen3_moe", folder / "source")
    tensors = {}
    for shard in (folder / "source").glob("model*"):
        tensors |= load_file(shard) if shard.suffix == ".safetensors" else {}
        shard.unlink()
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        blocks = tensors[name].float().unflatten(1, (-1, 64)).unflatten(0, (-1, 64))
        scale = blocks.abs().amax((1, 3), keepdim=True) / 448
        tensors[name] = (blocks / scale).to(torch.float8_e4m3fn).reshape(tensors[name].shape)
        tensors[f"{name}_scale_inv"] = scale.squeeze((1, 3))
    save_file(tensors, folder / "source/model.safetensors")
    config = json.loads((folder / "source/config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [64, 64]}
    (folder / "source/config.json").write_text(json.dumps(config))
    convert(folder / "source", folder / "back", "bfloat16")
    assert same_weights(load(folder / "back"), load(folder / "source"))


def test_mxfp4_has_the_weights_that_the_peer_gives(folder):
    save_tiny("llama", folder / "source")
    convert(folder / "source", folder / "ours", "mxfp4")
    convert_with_peer(folder / "source", folder / "peer", PRESETS["mxfp4"], 32)
    assert same_weights(*(load(folder / name, dequantize=True) for name in ("ours", "peer")))


def test_shards_on_dask_have_the_same_bytes(folder):
    from dask.distributed import Client

    save_tiny("qwen3_moe", folder / "source")
    expected = convert(folder / "source", folder / "here", "nvfp4")
    cluster = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**cluster) as client:
        found = convert(folder / "source", folder / "dask", "nvfp4", executor=client.get_executor())
    assert found.layers == expected.layers
    assert len(list((folder / "dask").glob("*.safetensors"))) > 2
    assert contents(folder / "dask") == contents(folder / "here")
