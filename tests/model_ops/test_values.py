"""Values at the edges, written out. They are those that PyTorch gives."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.ops.compare import assert_same_bits, f32, outputs_of

INF, NAN = np.inf, np.nan


def i8(values):
    return np.array(values, np.int8)


def i64(values):
    return np.array(values, np.int64)


def f16(values):
    return np.array(values, np.float16)


TIED = f32([1, NAN, 3, -0.0, 0, 3, NAN])
ONES = np.ones((1, 2, 1), np.float32)

# The op, its tensors, its attributes, and its outputs.
VALUES = [
    (ops.add, (i8([127, -128]), 1), {}, i8([-128, -127])),
    (ops.add, ([True, False], [True, False]), {}, np.array([True, False])),
    (ops.add, (f16([-65504]), 70000), {}, f16([4496])),
    (ops.subtract, (1, f16([0.25])), {}, f16([0.75])),
    (ops.multiply, ([1.0, 0.1], np.float16(2)), {}, np.array([2.0, 0.2])),
    (ops.multiply, (2, f32([1, 2])), {}, f32([2, 4])),
    (ops.divide, (f32([1, -1, 0]), 0), {}, f32([INF, -INF, NAN])),
    (ops.floor_divide, (i8([7, -7, -128]), i8([-2, 2, -1])), {}, i8([-4, -4, -128])),
    (ops.floor_divide, (f32([1, -1, 1]), f32([0.1, INF, 0])), {}, f32([9, -1, INF])),
    (ops.fmod, (i64([-7, -(2**63)]), i64([2, -1])), {}, i64([-1, 0])),
    (ops.remainder, (f32([-7, -4, 1]), f32([2, 2, 0])), {}, f32([1, -0.0, NAN])),
    (ops.pow, (i8([2, -1, 1, 0, 3]), i8([-1, -3, -2, 0, 5])), {}, i8([0, -1, 1, 1, -13])),
    (ops.pow, (f32([-INF, -0.0, -1]), 0.5), {}, f32([INF, 0, NAN])),
    (ops.minimum, (f32([NAN, 1, 2]), f32([1, NAN, 1])), {}, f32([NAN, NAN, 1])),
    (ops.abs, (i8([-128, -1]),), {}, i8([-128, 1])),
    (ops.negative, (f32([0, -0.0]),), {}, f32([-0.0, 0])),
    (ops.sign, (f32([NAN, -0.0, -INF]),), {}, f32([0, 0, -1])),
    (ops.round, (f32([0.5, 1.5, -0.4, 2**23 + 1]),), {}, f32([0, 2, -0.0, 2**23 + 1])),
    (ops.ceil, (f32([-0.5, INF]),), {}, f32([-0.0, INF])),
    (ops.log1p, (f32([-1, 1e-30, INF, -2]),), {}, f32([-INF, 1e-30, INF, NAN])),
    (ops.sigmoid, (f32([-INF, 0, INF]),), {}, f32([0, 0.5, 1])),
    (ops.equal, (f16([0.1, NAN]), 0.1), {}, np.array([True, False])),
    (ops.less_equal, (f32([NAN, -0.0]), 0), {}, np.array([False, True])),
    (ops.where, ([True, False], f16([1, 2]), -INF), {}, f16([1, -INF])),
    (ops.cast, (f32([-1.9, 1.9, 300]),), {"dtype": "int8"}, i8([-1, 1, 44])),
    (ops.cast, (f32([NAN, INF]),), {"dtype": "int64"}, i64([-(2**63)] * 2)),
    (ops.cast, (f32([NAN, -0.0, 1e-45]),), {"dtype": "bool"}, np.array([True, False, True])),
    (ops.cast, (i64([257, -129]),), {"dtype": "int8"}, i8([1, 127])),
    (ops.cast, (i64([2**53 + 1]),), {"dtype": "float64"}, np.array([2.0**53])),
    (ops.reduce_sum, (i8([127, 127]),), {}, i64(254)),
    (ops.reduce_sum, ([True, True],), {}, i64(2)),
    (ops.reduce_mean, (f32([]),), {}, f32(NAN)),
    (ops.reduce_min, (i8([-128, 0]),), {}, i8(-128)),
    (ops.moments, (f16([1, 3]),), {}, (f32(2), f32(1))),
    (ops.cumsum, (f16([2048, 1, 1]),), {}, f16([2048, 2048, 2050])),
    (ops.argmax, (TIED,), {}, i64(1)),
    (ops.argmin, (TIED,), {}, i64(1)),
    (ops.argmax, (f32(5),), {"keepdims": True}, i64(0)),
    (ops.argsort, (TIED,), {}, i64([3, 4, 0, 2, 5, 1, 6])),
    (ops.argsort, (TIED,), {"descending": True}, i64([1, 6, 2, 5, 0, 3, 4])),
    (ops.topk, (TIED,), {"k": 3}, (f32([NAN, NAN, 3]), i64([1, 6, 2]))),
    (ops.softmax, (f32([[0, -INF], [-INF, -INF]]),), {}, f32([[1, 0], [NAN, NAN]])),
    (ops.softmax, (f32(3),), {}, f32(1)),
    (ops.log_softmax, (f32([0, -1000]),), {}, f32([0, -1000])),
    (ops.matmul, (i8([100, 100]), i8([2, 1])), {}, i8(44)),
    (ops.matmul, (f16([2048, 1, 1]), f16([1, 1, 1])), {}, f16(2050)),
    (ops.linear, (f16([2048, 1]), f16([[1, 1]]), f16([-2048])), {}, f16([1])),
    (ops.attention, (ONES, ONES, ONES, [[True], [False]]), {}, f32([[[1], [0]]])),
    (ops.max_pool2d, (f32([[NAN, 9], [NAN, 1]]),), {"kernel_size": 2}, (f32([[NAN]]), i64([[2]]))),
    (
        ops.max_pool2d,
        (f32([[-INF]]),),
        {"kernel_size": 3, "padding": 1},
        (f32([[-INF]]), i64([[0]])),
    ),
    (ops.gather, (i8([[1, 2], [3, 4]]), 1), {"axis": 1}, i8([2, 4])),
    (ops.scatter, (f32([0, 0]), [1, 1], [2, 3]), {}, f32([0, 3])),
    (ops.scatter, (f32([1, 1]), [1, 1], [2, 3]), {"reduce": "add"}, f32([1, 6])),
    (ops.wrap_index, ([-3, -1, 2],), {"size": 3}, i64([0, 2, 2])),
    (
        ops.strided_copy,
        (i8([0, 1, 2]),),
        {"shape": (2, 2), "strides": (-1, 0), "offset": 2},
        i8([[2, 2], [1, 1]]),
    ),
    (ops.full, (), {"shape": (1,), "value": -0.0}, f32([-0.0])),
    (ops.arange, (), {"count": 2, "start": 2**62 + 1}, i64([2**62 + 1, 2**62 + 2])),
]


@pytest.mark.parametrize(
    ("op", "tensors", "attrs", "expected"), VALUES, ids=[row[0].__name__ for row in VALUES]
)
def test_value(op, tensors, attrs, expected, device):
    copies = [x.copy() if isinstance(x, np.ndarray) else x for x in tensors]
    with oy.use_device(device, fallback="error"):
        result = op(*copies, **attrs)
    for actual, wanted in zip(outputs_of(result), outputs_of(expected), strict=True):
        assert_same_bits(oy.to_host(actual), wanted)


def test_adamw_changes_its_state_in_place(device):
    param, grad, moment1, moment2 = (oy.to_device(f32([x]), device) for x in (1, 2, 0, 0))
    attrs = {"learning_rate": 0.25, "weight_decay": 2, "beta1": 0.5, "beta2": 0.75, "epsilon": 0}
    ops.adamw(param, grad, moment1, moment2, step=1, **attrs, device=device)
    assert [oy.to_host(x).item() for x in (param, grad, moment1, moment2)] == [0.25, 2, 1, 1]
