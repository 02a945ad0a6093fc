"""The way back from layouts that other tools write."""

import ml_dtypes
import numpy as np
import pytest

from opyard.checkpoints import CheckpointError, convert
from tests.checkpoints.models import BF16, FP8, config_of, load, same, save, weights

FINE_GRAINED = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}


def compressed(**weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "config_groups": groups}


def fp8_codes(shape):
    return (weights(shape, np.float32) * 4000).astype(FP8)


def scales(shape, dtype=np.float32):
    return np.random.default_rng(1).uniform(1e-4, 1e-2, shape).astype(dtype)


def to_words(unsigned, bits):
    """Pack each row into int32, the first element in the lowest bits."""
    count = 32 // bits
    padded = np.pad(unsigned, [(0, 0), (0, -unsigned.shape[1] % count)]).astype(np.uint32)
    shifted = padded.reshape(len(padded), -1, count) << np.arange(0, 32, bits, dtype=np.uint32)
    return shifted.sum(axis=2, dtype=np.uint32).view(np.int32)


@pytest.fixture(params=[1 << 20, 200], ids=["whole", "in-tiles"])
def restore(request, tmp_path, monkeypatch):
    monkeypatch.setattr("opyard.checkpoints.tensors.TILE_ELEMENTS", request.param)

    def restore(tensors, quantization, **config):
        source = save(tmp_path / "in", tensors, 2, quantization_config=quantization, **config)
        convert(source, tmp_path / "out", "bfloat16")
        return load(tmp_path / "out")

    return restore


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.float8_e8m0fnu])
@pytest.mark.parametrize("stack", [(), (2,)])
def test_fine_grained_fp8_with_short_blocks_and_scales_in_another_shard(
    restore, tmp_path, stack, dtype
):
    codes, scale = fp8_codes((*stack, 192, 300)), scales((*stack, 2, 3), dtype)
    kept = {"embed.weight": weights((9, 8)), "gate.e_score_correction_bias": scales(4)}
    tensors = {"w.weight": codes, "w.weight_scale_inv": scale, **kept}
    back = restore(tensors, FINE_GRAINED, model_type="unknown", torch_dtype="bfloat16")
    step = scale.astype(np.float32).repeat(128, -2).repeat(128, -1)[..., :192, :300]
    assert same(back.pop("w.weight"), (codes.astype(np.float32) * step).astype(BF16))
    assert back.keys() == kept.keys()
    assert all(same(back[name], kept[name]) for name in kept)
    assert config_of(tmp_path / "out") == {"model_type": "unknown", "torch_dtype": "bfloat16"}


@pytest.mark.parametrize(
    "quantization", [{"quant_method": "fp8"}, compressed(type="float", strategy="tensor")]
)
def test_one_scale_for_a_tensor_and_static_activations(restore, quantization):
    codes, scale = fp8_codes((5, 301)), scales(())
    tensors = {"w.weight": codes, "w.weight_scale": scale, "w.input_scale": scale}
    back = restore({**tensors, "attention.k_scale": scale}, quantization)
    assert back.keys() == {"w.weight"}
    assert same(back["w.weight"], (codes.astype(np.float32) * scale).astype(BF16))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("reordered", [False, True])
def test_packed_integers_with_zero_points_and_negative_scales(restore, bits, reordered):
    rng = np.random.default_rng(0)
    codes, zero = rng.integers(1 << bits, size=(13, 300)), rng.integers(1 << bits, size=(13, 5))
    scale = (scales((13, 5)) * rng.choice([-1, 1], (13, 5))).astype(BF16)
    groups = np.arange(300, dtype=np.int32) // 60
    tensors = {
        "w.weight_packed": to_words(codes, bits),
        "w.weight_scale": scale,
        "w.weight_zero_point": to_words(zero.T, bits).T.copy(),
        "w.weight_shape": np.array([13, 300]),
    }
    if reordered:
        tensors["w.weight_g_idx"] = groups = rng.permutation(groups)
    back = restore(tensors, compressed(num_bits=bits, group_size=60, symmetric=False))
    expected = (codes - zero[:, groups]) * scale.astype(np.float64)[:, groups]
    assert same(back["w.weight"], expected.astype(BF16))


CODES = fp8_codes((256, 128))
NAN_CODES = np.full((256, 128), np.nan).astype(FP8)


@pytest.mark.parametrize(
    ("codes", "scale", "quantization", "message"),
    [
        (CODES, None, FINE_GRAINED, r"w\.weight is part of a quantized layer"),
        (None, scales((2, 1)), FINE_GRAINED, r"w\.weight_scale_inv is part of a quantized layer"),
        (CODES, scales((2, 1)), None, "quantization_config that describes it"),
        (CODES, scales((4, 1)), FINE_GRAINED, r"no scheme .* is float32\[4, 1\]"),
        (weights((256, 128)), scales((2, 1)), FINE_GRAINED, "no scheme"),
        (CODES, scales((2, 1)) * np.inf, FINE_GRAINED, r"w\.weight_scale_inv holds NaN"),
        (NAN_CODES, scales((2, 1)), FINE_GRAINED, r"w\.weight holds NaN"),
        (CODES, scales((2, 1)), {"quant_method": "gptq"}, "quant_method 'gptq'"),
        (CODES, scales((2, 1)), {**FINE_GRAINED, "weight_block_size": [0, 1]}, "impossible"),
        (CODES, scales((2, 1)), {**FINE_GRAINED, "weight_block_size": 7}, "malformed"),
        (CODES, scales((2, 1)), {"quant_method": "compressed-tensors"}, "malformed"),
        (CODES, scales((2, 1)), compressed(num_bits=3), "3 bits"),
        (CODES, scales((2, 1)), {**compressed(), "transform_config": {"a": 1}}, "rotations"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_restored_exactly_is_refused(
    tmp_path, out, codes, scale, quantization, message
):
    tensors = {"w.weight": codes, "w.weight_scale_inv": scale}
    tensors = {name: x for name, x in tensors.items() if x is not None}
    source = save(tmp_path / "source", tensors, quantization_config=quantization)
    with pytest.raises(CheckpointError, match=message):
        convert(source, out, "bfloat16")
    assert list(tmp_path.iterdir()) == [source]
