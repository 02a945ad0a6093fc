import copy
import pickle

import numpy as np
import pytest

import opyard as oy
from opyard import ops


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("name", ops.__all__)
def test_an_op_pickles_as_its_name(name):
    assert round_trip(getattr(ops, name)) is getattr(ops, name)


@pytest.mark.parametrize("duplicate", [round_trip, copy.deepcopy])
@pytest.mark.parametrize(
    "value",
    [
        oy.Spec((2, 3), "bfloat16"),
        oy.Spec((), "hifloat8"),
        oy.Layout((2, 3), "int4", (1, 2)),
        oy.Device("cpu"),
        oy.Device("sim:1"),
        oy.hifloat8,
        oy.Tolerance(rtol=0.5),
    ],
    ids=repr,
)
def test_values_come_back_equal(duplicate, value):
    other = duplicate(value)
    assert (other, hash(other), repr(other)) == (value, hash(value), repr(value))


@pytest.mark.parametrize("dst_type", ["float8_e4m3fn", "hifloat8", "int8"])
def test_results_keep_their_names_and_can_be_used(dst_type):
    result = ops.dynamic_block_quant(np.float32([[1, -2]]), dst_type=dst_type, device="numpy")
    other = round_trip(result)
    assert type(other) is type(result)
    assert (other.y.dtype, other.y.tobytes()) == (result.y.dtype, result.y.tobytes())
    blocks = {"row_block_size": 1, "col_block_size": 128, "device": "numpy"}
    np.testing.assert_allclose(ops.block_dequant(*other, **blocks), [[1, -2]], rtol=0.01)


@pytest.mark.parametrize("device", ["gpu", "numba"])
def test_errors_can_cross_to_another_process(leaky, x, device):
    with pytest.raises(oy.OpyardError) as caught:
        leaky(x, device=device)
    other = round_trip(caught.value)
    assert (type(other), str(other)) == (caught.type, str(caught.value))
