"""What each format writes, held to the layouts' formulas in plain NumPy."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opyard as oy
from opyard.checkpoints import convert
from tests.checkpoints.models import (
    BF16,
    FP4,
    INDEX,
    LAYER,
    QUANTIZED,
    config_of,
    contents,
    decoded,
    llama,
    load,
    nibbles,
    relative_error,
    same,
    save,
    weights,
)

# The errors of Gaussian weights. Min-max scales give 10.8% in int4, and 9.5% in NVFP4.
ERRORS = dict(zip(QUANTIZED, (0.028, 0.028, 0.007, 0.103, 0.028, 0.115, 0.084), strict=True))
Q_PROJ = f"{LAYER}.self_attn.q_proj"
PARTS = {
    "fp8-block": {"weight": "float8_e4m3fn(64, 192)", "weight_scale": "bfloat16(1, 3)"},
    "fp8-channel": {"weight": "float8_e4m3fn(64, 192)", "weight_scale": "bfloat16(64, 1)"},
    "int8": {"weight": "int8(64, 192)", "weight_scale": "bfloat16(64, 1)"},
    "int4": {
        "weight_packed": "int32(64, 24)",
        "weight_scale": "bfloat16(64, 3)",
        "weight_shape": "int64(2,)",
    },
    "mxfp8": {"weight": "float8_e4m3fn(64, 192)", "weight_scale": "uint8(64, 6)"},
    "mxfp4": {"weight_packed": "uint8(64, 96)", "weight_scale": "uint8(64, 6)"},
    "nvfp4": {
        "weight_packed": "uint8(64, 96)",
        "weight_scale": "float8_e4m3fn(64, 12)",
        "weight_global_scale": "float32(1,)",
    },
}


@pytest.mark.parametrize("format", QUANTIZED)
def test_a_format_has_the_tensors_and_the_config_that_loaders_read(source, out, format):
    report = convert(source, out, format)
    tensors, config = load(out), config_of(out)["quantization_config"]
    parts = {name.rpartition(".")[2]: x for name, x in tensors.items() if name.startswith(Q_PROJ)}
    assert {name: f"{x.dtype}{x.shape}" for name, x in parts.items()} == PARTS[format]
    (group,) = config["config_groups"].values()
    assert bool(group["input_activations"]) == (format in ("fp8-block", "fp8-channel", "int8"))
    assert config["ignore"] == ["lm_head", "model.embed_tokens"]
    assert config["quantization_status"] == "compressed"
    index = json.loads((out / INDEX).read_text())
    assert index["weight_map"].keys() == tensors.keys()
    assert index["metadata"]["total_size"] == sum(x.nbytes for x in tensors.values())
    assert report.bytes_after == index["metadata"]["total_size"]


@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32])
@pytest.mark.parametrize("format", QUANTIZED)
def test_the_weights_are_close_and_come_back_exactly(tmp_path, out, format, dtype):
    original = llama(dtype)
    report = convert(save(tmp_path / "source", original), out, format, device="numpy")
    convert(out, tmp_path / "back", "bfloat16", device="numpy")
    tensors, back = load(out), load(tmp_path / "back")
    assert back.keys() == original.keys()
    assert len(report.layers) == 7
    for module, reported in report.layers.items():
        values = decoded(tensors, module)
        assert relative_error(values, original[f"{module}.weight"]) == pytest.approx(reported, 1e-4)
        assert reported < ERRORS[format]
        assert same(back[f"{module}.weight"], values.astype(BF16))
    for name in ("model.embed_tokens.weight", "model.norm.weight"):
        assert same(tensors[name], original[name])
        assert same(back[name], original[name].astype(BF16))
    assert config_of(tmp_path / "back") == {"model_type": "llama", "dtype": "bfloat16"}


@pytest.mark.parametrize("format", QUANTIZED)
def test_devices_executors_and_tiles_give_the_same_bytes(source, tmp_path, format, monkeypatch):
    def there_and_back(name, **options):
        convert(source, tmp_path / name, format, **options)
        convert(tmp_path / name, tmp_path / f"{name}-back", "bfloat16", **options)
        return contents(tmp_path / name), contents(tmp_path / f"{name}-back")

    expected = there_and_back("numpy", device="numpy")
    assert there_and_back("cpu") == expected
    with oy.trace() as log:
        assert there_and_back("sim", device="sim:0") == expected
    assert {call.backend for call in log.calls} == {"sim"}
    with ThreadPoolExecutor(2) as executor:
        assert there_and_back("executor", executor=executor) == expected
    # Tiles of this size cut every row.
    monkeypatch.setattr("opyard.checkpoints.tensors.TILE_ELEMENTS", 130)
    assert there_and_back("tiles") == expected


@pytest.mark.parametrize("format", QUANTIZED)
@pytest.mark.parametrize(("dtype", "factor"), [(BF16, 1e-30), (BF16, 1e38), (np.float16, 1e-2)])
def test_zeros_and_extreme_weights_stay_finite_and_close(tmp_path, out, format, dtype, factor):
    x = (weights((64, 192), np.float64) * factor).astype(dtype)
    x[:3] = 0
    zeros = f"{LAYER}.mlp.down_proj"
    source = save(tmp_path / "source", {f"{Q_PROJ}.weight": x, f"{zeros}.weight": x * 0})
    report = convert(source, out, format, device="numpy")
    assert relative_error(decoded(load(out), Q_PROJ), x) < 1.2 * ERRORS[format]
    assert not decoded(load(out), zeros).any()
    assert report.layers[zeros] == 0


def test_fused_layers_share_a_tensor_scale_across_shards(tmp_path, out):
    original = llama(experts=2)
    for name in ("self_attn.v_proj", "mlp.experts.1.up_proj"):
        original[f"{LAYER}.{name}.weight"] *= 16
    convert(save(tmp_path / "source", original, shards=4, model_type="qwen3_moe"), out, "nvfp4")
    tensors = load(out)

    def scales(*names):
        return {tensors[f"{LAYER}.{name}_proj.weight_global_scale"].item() for name in names}

    (attention,) = scales("self_attn.q", "self_attn.k", "self_attn.v")
    (expert,) = scales("mlp.experts.1.gate", "mlp.experts.1.up")
    assert max(attention, expert) < min(scales("self_attn.o", "mlp.experts.0.up"))
    assert relative_error(decoded(tensors, Q_PROJ), original[f"{Q_PROJ}.weight"]) < ERRORS["nvfp4"]


def test_stacked_experts_are_split(tmp_path, out):
    original = llama(experts=3)
    stacked = {name: x for name, x in original.items() if "experts" not in name}

    def stack(*parts):
        names = [[f"{LAYER}.mlp.experts.{n}.{x}_proj.weight" for x in parts] for n in range(3)]
        return np.stack([np.concatenate([original[name] for name in row]) for row in names])

    stacked[f"{LAYER}.mlp.experts.gate_up_proj"] = stack("gate", "up")
    stacked[f"{LAYER}.mlp.experts.down_proj"] = stack("down")
    convert(save(tmp_path / "stacked", stacked, model_type="qwen3_moe"), out, "int4")
    convert(save(tmp_path / "apart", original, model_type="qwen3_moe"), tmp_path / "b", "int4")
    found, expected = load(out), load(tmp_path / "b")
    assert found.keys() == expected.keys()
    assert all(same(found[name], expected[name]) for name in expected)


@pytest.mark.parametrize(("tile", "width"), [(1 << 20, 700), (20, 10)])
def test_gpt_oss_has_its_own_layout(tmp_path, out, tile, width, monkeypatch):
    monkeypatch.setattr("opyard.checkpoints.tensors.TILE_ELEMENTS", tile)
    name = f"{LAYER}.mlp.experts.gate_up_proj"
    kept = {f"{name}_bias": weights((2, width)), f"{Q_PROJ}.weight": weights((64, 64))}
    x = weights((2, 96, width))
    convert(save(tmp_path / "source", {name: x, **kept}, model_type="gpt_oss"), out, "mxfp4")
    tensors = load(out)
    assert config_of(out)["quantization_config"]["quant_method"] == "mxfp4"
    assert all(same(tensors[each], kept[each]) for each in kept)
    blocks, scales = tensors[f"{name}_blocks"], tensors[f"{name}_scales"]
    assert (blocks.shape, scales.shape) == ((2, width, 3, 16), (2, width, 3))
    values = nibbles(blocks).view(FP4).astype(float) * 2.0 ** (scales[..., None] - 127.0)
    values = values.reshape(2, width, 96).swapaxes(1, 2)
    assert relative_error(values, x) < 0.12

    convert(out, tmp_path / "back", "bfloat16")
    assert same(load(tmp_path / "back")[name], values.astype(BF16))
    assert convert(tmp_path / "back", tmp_path / "again", "mxfp4").error == 0
