"""Wrong arguments get an error that names the op and the cause."""

import inspect
import pydoc
import re

import numpy as np
import pytest

import opyard as oy
from opyard import ops


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


X, WHOLE, IMAGE, HEADS = ones(2, 3), ones(2, 3, dtype="int32"), ones(1, 4, 5, 5), ones(4, 2, 3)

REFUSED = [
    (
        ops.exp,
        (WHOLE,),
        {},
        "the dtype of x must be float16, bfloat16, float32 or float64, not int32",
    ),
    (ops.add, (X, ones(2)), {}, "x of shape (2, 3) and y of shape (2,) do not broadcast"),
    (ops.add, (WHOLE, np.float32(1)), {}, "y must be int32 like x, not float32"),
    (ops.add, (WHOLE, 0.5), {}, "y holds 0.5"),
    (ops.maximum, (X, np.float64(1)), {}, "y must be float32 like x, not float64"),
    (ops.where, (X, X, X), {}, "the dtype of condition must be bool"),
    (ops.where, (ones(4, dtype=bool), X, X), {}, "condition of shape (4,) and x of shape (2, 3)"),
    (ops.concat, ([X, ones(2, 4)],), {}, "xs[1] has shape (2, 4) and xs[0] has (2, 3)"),
    (ops.concat, ([X, WHOLE],), {}, "xs[1] must be float32 like xs[0]"),
    (ops.full, (), {"shape": (2,), "value": 256, "dtype": "uint8"}, "which uint8 cannot hold"),
    (ops.full, (), {"shape": (2,), "value": np.nan, "dtype": "int8"}, "which int8 cannot hold"),
    (ops.full, (), {"shape": (2,), "value": 1e5, "dtype": "float16"}, "too large for float16"),
    (ops.full, (), {"shape": (-1,), "value": 0}, "each entry of shape must be at least 0"),
    (ops.arange, (), {"count": 200, "dtype": "int8"}, "the last number is 199"),
    (ops.arange, (), {"count": 2, "step": 0.5}, "step must be an integer"),
    (
        ops.strided_copy,
        (ones(6),),
        {"shape": (2, 3), "strides": (4, 1)},
        "element 0 to 6, but x has 6",
    ),
    (ops.strided_copy, (ones(6),), {"shape": (2,), "strides": (-1,)}, "from element -1"),
    (ops.strided_update, (ones(6), X), {"strides": (1, 1)}, "overlap"),
    (ops.gather, (X, X), {}, "the dtype of index must be int32 or int64"),
    (ops.scatter, (X, [0], X), {}, "values must have shape (1, 3)"),
    (ops.scatter, (X, [0, 1], X + 1), {"reduce": "max"}, "reduce must be 'assign' or 'add'"),
    (ops.take_along_axis, (X, WHOLE[:1]), {"axis": 1}, "may differ only along axis 1"),
    (ops.reduce_max, (ones(2, 0),), {}, "axis 1 of shape (2, 0) has no element"),
    (ops.argmax, (ones(2, 0),), {}, "axis 1 of shape (2, 0) has no element"),
    (ops.topk, (X,), {"k": 4}, "k must be at most 3"),
    (ops.softmax, (X,), {"axis": 2}, "axis 2 is out of range"),
    (ops.gelu, (X,), {"approximate": "tanh"}, "approximate must be True or False"),
    (ops.rms_norm, (X, ones(2)), {}, "weight must have shape (3,)"),
    (ops.layer_norm, (X,), {"epsilon": -1}, "epsilon must be from 0"),
    (
        ops.batch_norm,
        (X, ones(3), ones(3, dtype="float16")),
        {},
        "the dtype of variance must be float32",
    ),
    (ops.matmul, (X, X), {}, "has rows of 3 elements, but y of shape (2, 3) has columns of 2"),
    (ops.matmul, (HEADS, ones(3, 3, 1)), {}, "the leading axes"),
    (ops.linear, (X, ones(3, 2)), {}, "weight must have shape (N, 3)"),
    (ops.attention, (HEADS, HEADS[:3], HEADS[:3]), {}, "query has 4 heads"),
    (ops.attention, (HEADS, HEADS, HEADS, X), {}, "mask of shape (2, 3) does not broadcast"),
    (ops.conv2d, (IMAGE, ones(2, 3, 1, 1)), {}, "weight must have shape (2, 4, 1, 1)"),
    (ops.conv2d, (IMAGE, ones(3, 2, 1, 1)), {"groups": 2}, "3 channels, which 2 groups"),
    (ops.conv2d, (IMAGE, ones(2, 4, 6, 1)), {}, "the window spans (6, 1)"),
    (ops.conv2d, (IMAGE, ones(2, 4, 1, 1)), {"stride": 0}, "stride must be at least 1"),
    (
        ops.conv2d_transpose,
        (IMAGE, ones(4, 1, 1, 1)),
        {"output_padding": 1},
        "less than the stride",
    ),
    (
        ops.conv2d_weight_grad,
        (IMAGE, IMAGE),
        {"kernel_size": 3},
        "out_grad must have shape (1, 4, 3, 3)",
    ),
    (ops.max_pool2d, (IMAGE,), {"kernel_size": 2, "padding": 2}, "over half of the window"),
    (
        ops.max_pool2d,
        (ones(1, 1),),
        {"kernel_size": 2, "padding": 1, "dilation": 2},
        "nothing but padding",
    ),
    (ops.adamw, (X, X + 1, X + 2, X + 3), {"step": 0}, "step must be at least 1"),
    (ops.adamw, (X, X + 1, X + 2, X + 3), {"step": 1, "beta2": 1}, "beta2 must be less than 1"),
]


@pytest.mark.parametrize(
    ("op", "tensors", "attrs", "message"), REFUSED, ids=[row[0].__name__ for row in REFUSED]
)
def test_refused(op, tensors, attrs, message):
    with pytest.raises((TypeError, ValueError), match=f"^{op.__name__}: .*{re.escape(message)}"):
        op(*tensors, **attrs, device="numpy")


@pytest.mark.parametrize("length", [1, 100])
@pytest.mark.parametrize("wrong", [3, -4, 2**40])
@pytest.mark.parametrize(
    "name", ["gather", "scatter", "take_along_axis", "put_along_axis", "wrap_index"]
)
def test_an_index_out_of_range_is_refused_and_nothing_is_written(name, wrong, length, device):
    index = np.zeros(length, np.int64)
    index[-1] = wrong
    x, index, values = (oy.to_device(each, device) for each in (ones(3), index, ones(length) * 2))
    tensors = {"wrap_index": (index,), "gather": (x, index), "take_along_axis": (x, index)}
    attrs = {"size": 3} if name == "wrap_index" else {"axis": 0}

    def call_and_wait():
        getattr(ops, name)(*tensors.get(name, (x, index, values)), **attrs, device=device)
        oy.synchronize(device)

    with pytest.raises(IndexError, match=f"{name}: index holds {wrong}.* axis of size 3"):
        call_and_wait()
    assert oy.to_host(x).tolist() == [1, 1, 1]


@pytest.mark.parametrize("op", [ops.floor_divide, ops.fmod, ops.remainder])
def test_integers_are_not_divided_by_zero(op, device):
    with pytest.raises(ValueError, match=f"{op.__name__}: y holds a zero"):
        op(WHOLE, [1, 0, 1], device=device)


def test_help_shows_a_row_like_any_other_op():
    assert list(inspect.signature(ops.add).parameters) == ["x", "y", "device", "out"]
    page = pydoc.render_doc(ops.exp, renderer=pydoc.plaintext)
    assert "e to the power `x`" in page
    assert "float16, bfloat16, float32, float64" in page
    assert "at most 3 ULPs" in page
