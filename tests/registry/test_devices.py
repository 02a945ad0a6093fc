import numpy as np
import pytest

import opyard as oy
from opyard import ops


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("cpu", "cpu"),
        (" CPU:0\n", "cpu"),
        ("Numba", "numba"),
        ("numpy", "numpy"),
        ("sim", "sim:0"),
        ("SIM:1 ", "sim:1"),
        ("sim_xpu", "sim_xpu:0"),
        ("sim_npu:0", "sim_npu:0"),
    ],
)
def test_a_device_equals_its_string(text, name):
    device = oy.as_device(text)
    assert (str(device), device, hash(device)) == (name, name, hash(name))
    assert oy.as_device(device) == eval(repr(device), vars(oy)) == device
    assert device in oy.devices()


@pytest.mark.parametrize(
    "text",
    [
        *("", "gpu", "cpu:1", "sim:", ":0", "sim:-1", "sim:+1", "sim:01", "sim: 0", "sim:0:0"),
        *("sim:0 x", "sim:0 sim:1", "sim:2", "sim:256", "sim:1.0", "sim:\N{FULLWIDTH DIGIT ONE}"),
        *("sim:" + "9" * 30, 0, b"cpu", ["cpu"]),
    ],
)
def test_any_other_string_is_refused_and_quoted(x, text):
    attempts = [
        lambda: ops.logical_not(x, device=text),
        lambda: oy.explain(ops.logical_not, x, device=text),
        lambda: oy.use_device(text),
        lambda: oy.set_device(text),
        lambda: oy.to_device(x, text),
    ]
    for attempt in attempts:
        with pytest.raises(oy.DeviceError) as caught:
            attempt()
        assert repr(text) in str(caught.value)
        assert "cpu, numpy, numba, sim:0, sim:1" in str(caught.value)


def test_the_nearest_spelling_is_suggested():
    with pytest.raises(oy.DeviceError, match="Did you mean 'sim:1'"):
        oy.as_device("smi:1")


def test_the_device_of_a_call_is_the_most_specific_one_given(x, monkeypatch):
    def device_of(tensor, **keywords):
        return oy.explain(ops.logical_not, tensor, **keywords).device

    assert device_of(x) == "cpu"
    monkeypatch.setenv("OPYARD_DEVICE", "numpy")
    assert device_of(x) == "numpy"
    oy.set_device("numba")
    assert device_of(x) == "numba"
    with oy.use_device("cpu"), oy.use_device("sim:0"):
        assert device_of(x) == "sim:0"
        assert device_of(oy.to_device(x, "sim:1")) == "sim:1"
        assert device_of(x, device="sim_xpu") == "sim_xpu:0"


def test_results_live_where_the_inputs_lived(x):
    with oy.trace() as log:
        assert type(ops.logical_not(x, device="sim:0")) is np.ndarray
    assert log.bytes_copied == x.nbytes + x.size

    resident = oy.to_device(x, "sim:1")
    with oy.use_device("sim:1", fallback="error"), oy.trace() as log:
        norm = ops.squared_l2_norm(resident)
    assert (type(norm), norm.device, norm.shape) == (oy.DeviceArray, "sim:1", (1,))
    assert [(c.op, c.backend, c.fallback) for c in log.calls] == [("squared_l2_norm", "sim", None)]
    assert log.bytes_copied == 0
    assert oy.to_host(norm) == 6
    assert oy.to_host(x) is x


def test_tensors_in_different_places_are_refused(x):
    first, second = oy.to_device(x, "sim:0"), oy.to_device(x, "sim:1")
    attempts = [
        lambda: ops.multiply(first, second),
        lambda: ops.multiply(first, x),
        lambda: ops.multiply(x, first),
        lambda: ops.multiply(first, np.array(2, np.float32)),
        lambda: ops.multiply(first, first, device="sim:1"),
        lambda: ops.multiply(first, first, device="cpu"),
        lambda: ops.multiply(first, first, out=x),
        lambda: ops.multiply(first, first, out=second),
        lambda: ops.multiply(x, x, out=first),
    ]
    ops.multiply(first, np.float32(2))
    for attempt in attempts * 2:
        with pytest.raises(oy.DeviceError, match=r"^multiply: .*to_device"):
            attempt()


@pytest.mark.parametrize("factor", [2, 2.0, [2], np.float32(2)])
def test_numbers_and_lists_are_welcome_on_any_device(x, factor):
    for _ in range(3):
        product = ops.multiply(oy.to_device(x, "sim:1"), factor)
        assert oy.to_host(product).tolist() == [-4, -2, 0, 2]


@pytest.mark.parametrize("use", [np.asarray, np.sum, lambda t: t + 1, lambda t: np.ones(4) * t])
def test_a_device_array_refuses_numpy(x, use):
    with pytest.raises((TypeError, oy.DeviceError)):
        use(oy.to_device(x, "sim:0"))


def test_changing_the_host_array_afterwards_has_no_effect(x):
    factor = [2.0]
    product = ops.multiply(oy.to_device(x, "sim:0"), factor)
    x[:], factor[0] = 9, 9
    assert oy.to_host(product).tolist() == [-4, -2, 0, 2]
