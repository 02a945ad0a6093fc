"""A profile gives a simulated chip habits of arithmetic, which its kernels then declare."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops, testing

PROFILE = """
version = 2
extends = "{}"

[numerics]
flushes_subnormals = true
accumulator = "bfloat16"
ulps = 8

[ops.divide]
dtypes = ["float32"]
numerics = {{ ulps = 2 }}
"""


@pytest.fixture
def rough(tmp_path, request):
    path = tmp_path / "rough.toml"
    path.write_text(PROFILE.format(getattr(request, "param", "sim_primitives")))
    with oy.simulate("rough", path), oy.use_device("rough", fallback="error"):
        yield "rough"


def steps_off(op, *tensors):
    bits = [op(*tensors, device=device).view(np.int32) for device in ("rough", "numpy")]
    return np.abs(bits[0] - bits[1]).max()


def test_the_habits_show_in_the_results(rough):
    x, ones = np.linspace(1, 9, 500, dtype=np.float32), np.ones(1000, np.float32)
    assert [steps_off(ops.exp, x), steps_off(ops.divide, x, x[::-1])] == [8, 2]
    assert steps_off(ops.add, x, x[::-1]) == 0
    assert ops.multiply(np.float32([1e-40, 1e-30]), np.float32([1e10, 1e-10])).tolist() == [0, 0]
    assert ops.concat([np.float32([1e-40])]) != 0
    assert ops.reduce_sum(ones) == 256
    assert ops.matmul(np.ones(10_000, np.float32), np.ones(10_000, np.float32)) == 4096
    assert ops.reduce_mean(ones) == pytest.approx(0.256)  # It decomposes into that sum.


@pytest.mark.parametrize("rough", ["sim"], indirect=True)
def test_such_a_chip_keeps_to_what_it_declares(rough):
    names = ["exp", "divide", "multiply", "reduce_sum", "squared_l2_norm", "matmul", "linear"]
    report = testing.check_backend("rough", ops=names, dtypes="float32", stretch=False)
    assert (report.ok, report.count) == (True, len(names)), report
