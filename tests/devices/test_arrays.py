"""A device's own memory: what crosses, what is refused, and where results go."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import opyard as oy
from opyard import ops
from tests.devices.programs import X, devices_double, values

DTYPES = ["bool", "int4", "float4_e2m1fn", "hifloat8", "bfloat16", "int64", "complex128"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(array_shapes(min_dims=0, min_side=0), st.sampled_from(DTYPES))
def test_any_array_comes_back_with_its_bits(shape, name):
    dtype = oy.as_dtype(name)
    data = np.random.default_rng(0).bytes(oy.Spec(shape, dtype).nbytes)
    x = np.frombuffer(data, np.uint8).view(dtype).reshape(shape).T
    t = oy.to_device(x, "sim:1")
    assert (t.shape, t.dtype, t.device) == (x.shape, dtype, "sim:1")
    assert (t.ndim, t.size, t.nbytes) == (x.ndim, x.size, x.nbytes)
    back = oy.to_host(t)
    assert (back.shape, back.dtype, back.tobytes()) == (x.shape, dtype, x.tobytes())


def test_a_swapped_byte_order_keeps_its_values():
    assert values(oy.to_device(X.astype(">f4"), "sim")) == X.tolist()


@pytest.mark.parametrize(
    "access",
    [
        *(np.asarray, np.sum, np.sqrt, bool, float, int, list, pickle.dumps, copy.deepcopy),
        *(lambda t: t + 1, lambda t: 2 * t, lambda t: X + t, lambda t: t == 0, lambda t: -t),
        *(lambda t: t[0], lambda t: np.array_equal(t, X), lambda t: np.array([t, t])),
    ],
)
def test_host_access_is_refused_and_to_host_mends_it(access):
    t = oy.to_device(X, "sim")
    with pytest.raises(oy.HostAccessError, match=r"on sim:0.*oy\.to_host"):
        access(t)
    assert np.sum(oy.to_host(t)) == -2


@pytest.mark.parametrize("device", ["sim", "cpu"])
def test_a_copy_shares_nothing_with_the_host(device):
    x = X.copy()
    t = oy.to_device(x, device)
    x[:] = 0
    assert values(t) == X.tolist()


def test_changing_a_download_or_a_literal_changes_nothing_queued():
    t, factor = oy.to_device(X, "sim"), [2.0]
    result = ops.multiply(t, factor)
    factor[0] = 0
    oy.to_host(t)[:] = 0
    assert (values(t), values(result)) == (X.tolist(), [2, -4, 6, -8])


def test_arrays_move_between_devices():
    t = oy.to_device(X, "sim:0")
    assert oy.to_device(t, "sim:0") is t
    assert oy.to_host(X) is X
    moved = oy.to_device(t, "sim:1")
    assert (moved.device, oy.to_device(moved, "cpu").tolist()) == ("sim:1", X.tolist())


def test_reshape_shares_memory(chip):
    t = oy.to_device(X, chip)
    square = t.reshape(2, -1)
    ops.multiply(t, 2.0, out=t)
    del t
    assert values(square) == [[2, -4], [6, -8]]
    with pytest.raises(ValueError, match="reshape"):
        square.reshape(3)


def test_mixed_places_are_refused():
    here, there = oy.to_device(X, "sim:0"), oy.to_device(X, "sim:1")
    calls = [
        lambda: ops.multiply(here, there),
        lambda: ops.multiply(here, X),
        lambda: ops.multiply(here, here, device="cpu"),
        lambda: ops.multiply(here, here, out=there),
        lambda: ops.multiply(here, here, out=X.copy()),
        lambda: ops.multiply(X, X, device="sim", out=here),
    ]
    for call in calls:
        with pytest.raises(oy.DeviceError, match=r"^multiply: .*to_device"):
            call()


def test_a_strided_host_out_may_overlap_the_input():
    x = np.arange(8, dtype=np.float32)
    out = x[::2]
    assert ops.multiply(x[:4], 2.0, device="sim", out=out) is out
    assert x.tolist() == [0, 1, 2, 3, 4, 5, 6, 7]
    assert ops.multiply(x[:4], 2.0, device="sim", out=out).tolist() == [0, 2, 4, 6]


def test_several_outputs_fill_their_targets():
    x = np.float32([[7, -3.5]])
    expected = ops.dynamic_block_quant(x, dst_type="int8")
    out = type(expected)(*(oy.empty(each.shape, each.dtype, "sim") for each in expected))
    assert ops.dynamic_block_quant(oy.to_device(x, "sim"), dst_type="int8", out=out) is out
    assert [values(each) for each in out] == [each.tolist() for each in expected]


def test_a_fallback_fills_out_on_the_device(bare):
    t = oy.to_device(X, bare)
    with oy.use_device(fallback="allow"):
        assert devices_double(t, out=t) is t
    assert values(t) == [2, -4, 6, -8]


def test_a_decomposition_never_returns_its_input(chip):
    @oy.define_op
    def devices_flatten(x):
        return oy.Spec((x.size,), x.dtype)

    oy.register_decomposition(devices_flatten)(lambda x: x.reshape(-1))
    t = oy.to_device(X, chip)
    flat = devices_flatten(t)
    ops.multiply(t, 0.0, out=t)
    assert values(flat) == X.tolist()


def test_an_array_outlives_its_chip_but_does_not_join_the_next():
    with oy.simulate("brief", profile="sim_xpu"):
        t = oy.to_device(X, "brief")
    assert values(t) == X.tolist()
    with oy.simulate("brief", profile="sim_xpu"):
        with pytest.raises(oy.DeviceError, match="an earlier brief:0"):
            ops.abs_max(t)
        assert values(ops.abs_max(oy.to_device(t, "brief"))) == 4
