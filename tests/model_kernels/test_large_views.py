"""Views that are large enough for threads, tiles and pieces, which small tensors never reach."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opyard import ops
from tests.model_kernels.verified import random, verified, views


@st.composite
def large_shapes(draw):
    """From 2 to 4 axes, with about 2^16 elements in all."""
    sizes = draw(st.lists(st.sampled_from([1, 2, 3, 8, 16, 33]), min_size=1, max_size=3))
    sizes.insert(draw(st.integers(0, len(sizes))), 70_000 // math.prod(sizes) + 1)
    return tuple(sizes)


@settings(max_examples=20)
@given(st.data(), large_shapes())
def test_copies(data, shape):
    x = data.draw(views(shape))
    verified(ops.assign, x)
    verified(ops.concat, [x, x], axis=data.draw(st.integers(0, len(shape) - 1)))
    ops.assign(x, out=(target := data.draw(views(shape, expands=False))), device="numba")
    assert (target == x).all()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@settings(max_examples=25)
@given(data=st.data(), shape=large_shapes())
def test_arithmetic_and_lines(dtype, data, shape):
    x, axis = data.draw(views(shape, dtype)), data.draw(st.integers(0, len(shape) - 1))
    verified(ops.gelu, x)
    verified(ops.where, data.draw(views(shape[1:], "bool")), x, random((), dtype))
    verified(ops.add, x, data.draw(views(shape, dtype)))
    verified(ops.layer_norm, x)
    verified(ops.gather, x, random(5, "int64") % shape[axis], axis=axis)
    for op in (ops.softmax, ops.argmin, ops.cumsum, ops.reduce_mean, ops.reduce_max):
        verified(op, x, axis=axis)
    verified(ops.moments, x, axis=tuple({0, axis}))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@settings(max_examples=15)
@given(data=st.data(), groups=st.sampled_from([1, 2, 16]), stride=st.integers(1, 2))
def test_images_and_heads(dtype, data, groups, stride):
    x = data.draw(views((2, 16, 19, 34), dtype))
    weight = data.draw(views((32, 16 // groups, 3, 3), dtype))
    verified(
        ops.conv2d,
        x,
        weight,
        data.draw(views((32,), dtype)),
        stride=stride,
        padding=1,
        groups=groups,
    )
    verified(ops.max_pool2d, x, kernel_size=3, stride=stride, padding=1)
    key, value = (data.draw(views((2, groups, 131, 34), dtype)) for _ in range(2))
    mask = data.draw(views((19, 131), "bool"))
    verified(ops.attention, x, key, value, mask)
    verified(ops.attention, x[:, :, :1], key, value, mask[:1])
