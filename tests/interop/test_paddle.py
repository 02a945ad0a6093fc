import numpy as np
import paddle
import pytest

import opyard as oy
from opyard import ops

FLOATS = ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]
VIEWS = {
    "whole": lambda t: t,
    "transposed": lambda t: t.T,
    "sliced": lambda t: t[1:, ::2],
    "0-d": lambda t: t[1, 2],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [*FLOATS, "bool", "int8", "int64"])
def test_a_tensor_goes_in_without_a_copy(as_a_kernel_sees, dtype, view):
    values = np.arange(12, dtype=np.float32).reshape(3, 4) % 7
    tensor = VIEWS[view](paddle.to_tensor(values).astype(dtype))
    array = as_a_kernel_sees(tensor)
    assert array.ctypes.data == tensor.data_ptr()
    np.testing.assert_array_equal(array, VIEWS[view](values.astype(dtype)), strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_result_goes_back_without_a_copy(dtype):
    result = ops.cast(paddle.to_tensor([1.5, -2, 0]), dtype=dtype)
    tensor = paddle.from_dlpack(oy.to_dlpack(result))
    assert (tensor.dtype, tensor.data_ptr()) == (getattr(paddle, dtype), result.ctypes.data)
    assert tensor.astype("float32").tolist() == [1.5, -2, 0]


def test_a_tensor_that_needs_a_gradient_is_refused_with_advice():
    tensor = paddle.to_tensor([3.0], stop_gradient=False)
    with pytest.raises(ValueError, match=r"^squared_l2_norm: x .*detach\(\)"):
        ops.squared_l2_norm(tensor)
    assert ops.squared_l2_norm(tensor.detach()) == 9


def test_a_tensor_may_be_out():
    out = paddle.zeros([2], "bfloat16")
    assert ops.cast(np.float32([1, 2]), dtype="bfloat16", out=out) is out
    assert out.astype("float32").tolist() == [1, 2]


@pytest.mark.parametrize("device", ["cpu", "numpy", "sim:0"])
def test_backward_raises_after_a_saved_tensor_was_overwritten(device):
    weights, a = paddle.to_tensor([1.0, 1, 1], stop_gradient=False), paddle.to_tensor([1.0, 2, 3])
    loss = (weights * a).sum()
    ops.multiply(a, 10.0, out=a, device=device)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("release", ["_clear_data", "_clear_dataptr", "_clear_to_zero_allocation"])
def test_a_tensor_whose_memory_was_released_is_refused(release):
    tensor = paddle.ones([16])[8:]
    getattr(tensor, release)()
    with pytest.raises(ValueError, match=r"^squared_l2_norm: x "):
        ops.squared_l2_norm(tensor)
