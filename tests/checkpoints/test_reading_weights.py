"""`read_weights` gives layouts that other tools write as `scaled_matmul` takes them."""

import numpy as np
import pytest

from opyard import ops
from opyard.checkpoints import CheckpointError, open_checkpoint, read_weights
from tests.checkpoints.models import save
from tests.checkpoints.test_way_back import FINE_GRAINED, compressed, fp8_codes, scales, to_words


def decoded(folder, tensors, quantization):
    """The weight, as the product with an identity matrix finds it."""
    checkpoint = open_checkpoint(save(folder, tensors, 2, quantization_config=quantization))
    weight = read_weights(checkpoint)["w.weight"]
    x = np.eye(weight.shape[1], dtype=np.float32)
    return ops.scaled_matmul(x, **weight.tensors, **weight.attrs, device="numpy").T


def test_fine_grained_fp8_with_short_blocks(tmp_path):
    codes, scale = fp8_codes((192, 300)), scales((2, 3))
    found = decoded(tmp_path / "in", {"w.weight": codes, "w.weight_scale_inv": scale}, FINE_GRAINED)
    step = scale.repeat(128, 0).repeat(128, 1)[:192, :300]
    np.testing.assert_array_equal(found, codes.astype(np.float32) * step)


@pytest.mark.parametrize("bits", [4, 8])
def test_packed_integers_with_zero_points(tmp_path, bits):
    rng = np.random.default_rng(0)
    codes, zero = rng.integers(1 << bits, size=(13, 96)), rng.integers(1 << bits, size=(13, 3))
    tensors = {
        "w.weight_packed": to_words(codes, bits),
        "w.weight_scale": scales((13, 3)),
        "w.weight_zero_point": to_words(zero.T, bits).T.copy(),
        "w.weight_shape": np.array([13, 96]),
    }
    quantization = compressed(num_bits=bits, group_size=32, symmetric=False)
    wanted = (codes - zero.repeat(32, 1)) * scales((13, 3)).repeat(32, 1)
    found = decoded(tmp_path / "in", tensors, quantization)
    np.testing.assert_array_equal(found, wanted.astype(np.float32))

    tensors["w.weight_g_idx"] = rng.permutation(np.arange(96, dtype=np.int32) // 32)
    with pytest.raises(CheckpointError, match="reordered groups"):
        decoded(tmp_path / "reordered", tensors, quantization)
