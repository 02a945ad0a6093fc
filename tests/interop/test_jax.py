import jax
import jax.numpy as jnp
import numpy as np
import pytest

import opyard as oy
from opyard import ops

FP8 = ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
DTYPES = ["bool", "int8", "int32", "float16", "bfloat16", "float32", *[f"float8_{f}" for f in FP8]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_array_goes_in_and_comes_back_without_a_copy(as_a_kernel_sees, dtype):
    expected = np.array([[1, 2], [4, 8]]).astype(dtype)
    tensor = jnp.array(expected)
    array = as_a_kernel_sees(tensor)
    assert array.ctypes.data == tensor.unsafe_buffer_pointer()
    np.testing.assert_array_equal(array, expected, strict=True)
    np.testing.assert_array_equal(jnp.from_dlpack(oy.to_dlpack(expected)), expected, strict=True)


@pytest.mark.parametrize("device", ["cpu", "numba", "sim:0"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_jax_adopts_a_large_result(device, dtype):
    x = jax.random.normal(jax.random.key(0), (256, 256))
    result = ops.cast(x, dtype=dtype, device=device)
    adopted = jnp.from_dlpack(oy.to_dlpack(result), copy=False)
    assert adopted.unsafe_buffer_pointer() == result.ctypes.data
    assert np.asarray(adopted).tobytes() == np.asarray(x).astype(dtype).tobytes()


@pytest.mark.parametrize("dtype", ["int4", "float4_e2m1fn"])
def test_packed_dtypes_are_unpacked(dtype):
    codes = jnp.array([1, -2, 3], dtype)
    assert ops.dequantize_affine(codes, 0.5).tolist() == [0.5, -1, 1.5]


@pytest.mark.parametrize("dtype", ["float32", "int4"])
def test_an_array_is_never_written_to(dtype):
    out = jnp.zeros(2, dtype)
    with pytest.raises(ValueError, match="out is read-only"):
        ops.quantize_linear(np.ones(2, np.float32), 1.0, bit_length=4, dtype=dtype, out=out)
    assert out.tolist() == [0, 0]


def test_a_traced_value_is_refused():
    with pytest.raises((TypeError, ValueError), match=r"^squared_l2_norm: .*traced"):
        jax.jit(ops.squared_l2_norm)(jnp.ones(2))


def test_an_op_runs_under_jit_as_a_callback():
    @jax.jit
    def norm(x):
        return jax.pure_callback(ops.squared_l2_norm, jax.ShapeDtypeStruct((1,), "float32"), x)

    assert norm(jnp.array([3, 4], "bfloat16")) == 25
