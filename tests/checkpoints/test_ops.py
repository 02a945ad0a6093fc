"""The search for scales and the packing, held to plain float64 arithmetic and to ONNX."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from opyard import ops
from tests.checkpoints.models import BF16, FP4, FP8, same, weights

E8M0 = ml_dtypes.float8_e8m0fnu
SEARCHES = [
    ("int4", BF16, (1, 64), (0, -16, -32, -48), 3),
    ("int8", np.float16, (2, 50), (0, -40, 40), 2),
    (FP8, BF16, (4, 32), (0,), 2),
    (FP4, E8M0, (1, 32), (0, -1), 4),
    (FP4, FP8, (1, 16), range(-2, 7), 3),
]


def rounded(values, dst_type):
    if isinstance(dst_type, str):
        limits = ml_dtypes.iinfo(dst_type)
        return np.clip(np.rint(values), limits.min, limits.max)
    limit = float(ml_dtypes.finfo(dst_type).max)
    return np.clip(values, -limit, limit).astype(dst_type).astype(float)


@pytest.mark.parametrize(("dst_type", "scale_dtype", "block", "offsets", "power"), SEARCHES)
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 1000), counts=st.tuples(st.integers(1, 7), st.integers(1, 5)))
def test_the_scale_is_the_best_candidate(
    dst_type, scale_dtype, block, offsets, power, seed, counts
):
    x = weights(tuple(np.multiply(counts, block)), seed=seed)
    factor = 2.0**-10 if scale_dtype == FP8 else None
    attrs = {"dst_type": dst_type, "scale_dtype": scale_dtype, "block_size": block}
    found, reference = (
        ops.search_scales(x, factor, **attrs, offsets=offsets, power=power, device=device)
        for device in ("cpu", "numpy")
    )
    assert all(map(same, found, reference))

    top = {"int4": 7, "int8": 127, FP8: 448, FP4: 6}[dst_type]
    size = np.dtype(scale_dtype).itemsize
    every_scale = np.arange(250 if scale_dtype == E8M0 else 120 << 8 * (size - 1), dtype=f"u{size}")
    steps = every_scale.view(scale_dtype).astype(float) * (factor or 1)
    blocks = x.astype(float).reshape(counts[0], block[0], counts[1], block[1]).swapaxes(1, 2)
    for index in np.ndindex(counts):

        def cost(step, power, values=blocks[index]):
            return np.sum(np.abs(values - step * rounded(values / step, dst_type)) ** power)

        first = np.searchsorted(steps, np.abs(blocks[index]).max() / top)
        candidates, chosen = steps[first + np.array(offsets)], float(found.scale[index])
        assert (step := chosen * (factor or 1)) in candidates
        assert cost(step, power) <= min(cost(each, power) for each in candidates) * (1 + 1e-4)
        assert found.error[index] == pytest.approx(cost(step, 2), rel=1e-4)


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_a_block_with_nan_or_infinity_spoils_only_itself(device):
    x = weights((3, 64))
    x[0, 5], x[2, 63] = np.nan, -np.inf
    scale, error = ops.search_scales(x, dst_type="int4", block_size=(1, 64), device=device)
    assert np.isnan(scale).ravel().tolist() == np.isnan(error).ravel().tolist() == [1, 0, 1]


@pytest.mark.parametrize("device", ["cpu", "numpy"])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, FP4])
def test_packing_is_that_of_onnx(device, dtype):
    codes = np.random.default_rng(0).integers(16, size=(3, 150), dtype=np.uint8).view(dtype)
    packed = ops.pack_nibbles(codes, device=device)
    assert packed.tobytes() == numpy_helper.from_array(codes).raw_data
    assert ops.unpack_nibbles(packed, dtype=dtype, device=device).tobytes() == codes.tobytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_size": (1, 48)}, "does not divide"),
        ({"block_size": (1, 1, 1)}, r"must be \(rows, columns\)"),
        ({"block_size": (0, 16)}, "at least 1"),
        ({"offsets": ()}, "1 to 256 entries"),
        ({"power": 5}, "at most 4"),
        ({"tensor_scale": 1.0}, "needs scale_dtype float8_e4m3fn"),
        ({"tensor_scale": 0.0, "scale_dtype": FP8}, "at least 2"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ops.search_scales(weights((2, 64)), **{"dst_type": FP4, "block_size": (1, 16), **options})
