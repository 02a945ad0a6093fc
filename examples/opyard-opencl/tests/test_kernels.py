"""The kernels against upstream results, the conformance kit and the reference."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.testing import kernel_tests
from tests.ops import vectors

OPS = ["logical_and", "logical_or", "logical_xor", "logical_not", "squared_l2_norm"]
OPS += ["quantize_linear", "dequantize_linear"]

test_conformance = kernel_tests("opencl")


@pytest.mark.parametrize("vector", [each for op in OPS for each in vectors.load(op)], ids=str)
def test_upstream_vectors_pass_without_fallback(vector):
    with oy.use_device(fallback="error"):
        vectors.check(vector, "opencl:0")


@pytest.mark.parametrize("size", [0, 1, 64, 65, 4097, 300_001])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_norms_count_every_element(size, dtype):
    with oy.use_device("opencl:0", fallback="error"):
        assert ops.squared_l2_norm(np.full(size, 2, dtype)).tolist() == [4 * size]


def test_other_ops_fall_back_and_return_to_the_device():
    x = oy.to_device(np.float32([1, -3]), "opencl:0")
    with oy.use_device(fallback="allow"), oy.trace() as log:
        peak = ops.abs_max(x)
    assert (peak.device, oy.to_host(peak)) == ("opencl:0", 3)
    assert log.calls[0].fallback == "opencl has no kernel for this op"


def test_a_bad_scale_on_the_device_is_refused():
    x, scale = (oy.to_device(np.float32([value]), "opencl:0") for value in (1, -1))
    with pytest.raises(ValueError, match=r"^quantize_linear: scale must be finite"):
        ops.quantize_linear(x, scale)


@pytest.mark.parametrize("scale", [1e-31, 1e-40])
def test_a_tiny_scale_keeps_the_data(scale):
    x = np.float32([-1, 0, 0.25, 1]) * np.float32(scale)
    with oy.use_device("opencl:0", fallback="error"):
        assert ops.quantize_linear(x, x[-1]).tolist() == [-127, 0, 32, 127]
