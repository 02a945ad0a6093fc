"""The exchange itself, with stand-ins for other libraries. tests/interop uses the real ones."""

import ctypes
import gc
import weakref

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.registry.tensor.dlpack import _capsule_pointer


class OldProducer:
    """A tensor from before DLPack 1.0, which can't say whether it may be written to."""

    def __init__(self, array, device_type=1):
        self.array, self.device_type = array, device_type

    def __dlpack__(self, stream=None):
        return oy.to_dlpack(self.array).__dlpack__()

    def __dlpack_device__(self):
        return self.device_type, 0


@pytest.mark.parametrize("wrap", [oy.to_dlpack, OldProducer])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int8"])
def test_a_kernel_sees_the_tensor_s_own_memory(leaky, wrap, dtype):
    seen = []
    oy.register_kernel(leaky, "numpy", dtype, lambda x, out: seen.append(x), replace=True)
    array = np.arange(12).reshape(3, 4).astype(dtype)[1:, ::2].T
    for _ in range(3):
        leaky(wrap(array))
    described = {(each.ctypes.data, each.dtype, each.shape, each.strides) for each in seen}
    assert described == {(array.ctypes.data, array.dtype, array.shape, array.strides)}


def test_memory_is_released_when_the_last_user_lets_go():
    array = np.ones(4, "bfloat16")
    alive, exported = weakref.ref(array), oy.to_dlpack(array)
    unused_capsule = exported.__dlpack__()
    del array
    for _ in range(3):
        assert ops.squared_l2_norm(exported) == 4
    del exported
    assert alive() is not None
    del unused_capsule
    gc.collect()
    assert alive() is None


def test_a_capsule_of_an_unknown_major_version_is_refused(x):
    class FutureProducer(OldProducer):
        def __dlpack__(self, **options):
            capsule = self.array.__dlpack__(**options)
            ctypes.c_uint32.from_address(_capsule_pointer(capsule, b"dltensor_versioned")).value = 2
            return capsule

    with pytest.raises(ValueError, match="not of DLPack 0 or 1"):
        ops.logical_not(FutureProducer(x))


def test_a_tensor_on_a_gpu_is_refused_on_repeated_calls_too(x):
    for _ in range(3):
        assert ops.logical_not(OldProducer(x))[2]
        with pytest.raises(oy.DeviceError, match=r"^logical_not: x is not in host .*\.cpu\(\)"):
            ops.logical_not(OldProducer(x, device_type=2))


def test_a_tensor_that_does_not_say_it_is_writable_is_not_written_to(x):
    with pytest.raises(ValueError, match=r"^multiply: out is read-only"):
        ops.multiply(x, 2.0, out=OldProducer(x))


def test_a_foreign_tensor_counts_as_a_host_array(x):
    resident = oy.to_device(OldProducer(x), "sim:0")
    assert oy.to_host(resident).tolist() == x.tolist()
    with pytest.raises(oy.DeviceError, match="y is a host array"):
        ops.multiply(resident, OldProducer(x))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(2, "float4_e2m1fn"), r"view\(np.uint8\)"),
        (np.zeros(2, "int4"), r"view\(np.uint8\)"),
        (np.zeros(2, oy.hifloat8), r"no type for hifloat8"),
        ((np.zeros(2), np.zeros(2)), "one at a time"),
        (np.ma.zeros(2), "masked"),
        (np.zeros(2)[::-1], "negative strides"),
    ],
)
def test_what_cannot_be_shared_is_refused(value, message):
    with pytest.raises((TypeError, ValueError), match=f"^to_dlpack.*{message}"):
        oy.to_dlpack(value)
