"""The reference kernels against ONNX's reference implementation, on shapes from hypothesis."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes
from onnx import helper
from onnx.reference import ReferenceEvaluator

from opyard import ops

quickly = settings(max_examples=25, deadline=None, derandomize=True, database=None)
SHAPES = array_shapes(min_dims=1, max_dims=4, max_side=5)


def onnx_op(op_type, *inputs, outputs=1, **attrs):
    names = [f"in{place}" for place in range(len(inputs))]
    node = helper.make_node(op_type, names, [f"out{place}" for place in range(outputs)], **attrs)
    results = ReferenceEvaluator(node).run(None, dict(zip(names, inputs, strict=True)))
    return results[0] if outputs == 1 else results


def reference(op, *tensors, **attrs):
    return op(*tensors, **attrs, device="numpy")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def assert_close(actual, expected, tolerance=1e-11):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


def draw_axis(data, shape):
    return data.draw(st.integers(-len(shape), len(shape) - 1))


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@quickly
@given(mutually_broadcastable_shapes(num_shapes=2, min_dims=1, min_side=0))
def test_broadcasting(shapes):
    x, y = (normal(*shape) for shape in shapes.input_shapes)
    assert_close(reference(ops.subtract, x, y), onnx_op("Sub", x, y))
    assert_close(reference(ops.where, x > 0, x, y), onnx_op("Where", x > 0, x, y))


@quickly
@given(mutually_broadcastable_shapes(signature="(n?,k),(k,m?)->(n?,m?)", max_dims=2))
def test_matmul(shapes):
    x, y = (normal(*shape) for shape in shapes.input_shapes)
    assert_close(reference(ops.matmul, x, y), onnx_op("MatMul", x, y))


@quickly
@given(SHAPES, st.data())
def test_along_an_axis(shape, data):
    x, axis = normal(*shape), draw_axis(data, shape)
    assert_close(reference(ops.softmax, x, axis=axis), onnx_op("Softmax", x, axis=axis))
    assert_close(reference(ops.log_softmax, x, axis=axis), onnx_op("LogSoftmax", x, axis=axis))
    assert_close(reference(ops.cumsum, x, axis=axis), onnx_op("CumSum", x, np.array(axis)))
    mean = onnx_op("ReduceMean", x, np.array([axis]), keepdims=0)
    assert_close(reference(ops.reduce_mean, x, axis=axis), mean)
    tied = x.round()
    first = onnx_op("ArgMin", tied, axis=axis, keepdims=0)
    assert_close(reference(ops.argmin, tied, axis=axis), first)
    k = data.draw(st.integers(1, shape[axis]))
    for largest in (False, True):
        expected = onnx_op("TopK", x, np.array([k]), axis=axis, largest=largest, outputs=2)
        for pair in zip(
            reference(ops.topk, x, k=k, axis=axis, largest=largest), expected, strict=True
        ):
            assert_close(*pair)


@quickly
@given(SHAPES, array_shapes(min_dims=0, max_dims=2), st.sampled_from(["assign", "add"]), st.data())
def test_indexing(shape, index_shape, reduce, data):
    x, axis = normal(*shape), draw_axis(data, shape)
    rng = np.random.default_rng(shape)
    index = rng.integers(shape[axis], size=index_shape)
    assert_close(reference(ops.gather, x, index, axis=axis), onnx_op("Gather", x, index, axis=axis))
    index, values = rng.integers(shape[axis], size=shape), rng.random(shape)
    taken = onnx_op("GatherElements", x, index, axis=axis)
    assert_close(reference(ops.take_along_axis, x, index, axis=axis), taken)
    reduction = "add" if reduce == "add" else "none"
    put = onnx_op("ScatterElements", x, index, values, axis=axis, reduction=reduction)
    assert_close(reference(ops.put_along_axis, x, index, values, axis=axis, reduce=reduce), put)


@quickly
@given(array_shapes(min_dims=2, max_dims=4, max_side=5))
def test_norms(shape):
    x, epsilon = normal(*shape), 0.125
    weight, bias = normal(2, shape[-1])
    expected = onnx_op("LayerNormalization", x, weight, bias, epsilon=epsilon)
    assert_close(reference(ops.layer_norm, x, weight, bias, epsilon=epsilon), expected, 1e-5)
    expected = onnx_op("RMSNormalization", x, weight, epsilon=epsilon)
    assert_close(reference(ops.rms_norm, x, weight, epsilon=epsilon), expected, 1e-5)
    mean, variance, weight, bias = np.abs(normal(4, shape[1]))
    expected = onnx_op("BatchNormalization", x, weight, bias, mean, variance, epsilon=epsilon)
    actual = reference(ops.batch_norm, x, mean, variance, weight, bias, epsilon=epsilon)
    assert_close(actual, expected)


@quickly
@given(pairs(1, 3), pairs(1, 5), st.booleans())
def test_attention(heads, lengths, causal):
    (key_heads, sharing), (rows, keys) = heads, lengths
    query = normal(2, key_heads * sharing, rows, 4)
    key, value = normal(2, key_heads, keys, 4), normal(2, key_heads, keys, 3)
    mask = normal(rows, keys)
    expected = onnx_op("Attention", query, key, value, mask, is_causal=causal)
    assert_close(reference(ops.attention, query, key, value, mask, causal=causal), expected, 1e-6)


@quickly
@given(pairs(1, 3), pairs(1, 3), pairs(0, 2), pairs(1, 2), st.integers(1, 3))
def test_conv2d_and_its_gradients(size, stride, padding, dilation, groups):
    x, weight, bias = normal(2, 2 * groups, 7, 8), normal(3 * groups, 2, *size), normal(3 * groups)
    attrs = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    theirs = {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}
    result = reference(ops.conv2d, x, weight, bias, **attrs)
    assert_close(result, onnx_op("Conv", x, weight, bias, **theirs))

    # A convolution is linear in each side, so both gradients must give the same inner product.
    out_grad = normal(*result.shape)
    inner = np.vdot(result - bias[:, None, None], out_grad)
    weight_grad = reference(ops.conv2d_weight_grad, x, out_grad, kernel_size=size, **attrs)
    assert np.vdot(weight_grad, weight) == pytest.approx(inner)
    spans = np.multiply(dilation, np.subtract(size, 1)) + 1
    left_over = tuple((x.shape[2:] + 2 * np.array(padding) - spans) % stride)
    x_grad = reference(ops.conv2d_transpose, out_grad, weight, output_padding=left_over, **attrs)
    assert np.vdot(x_grad, x) == pytest.approx(inner)


@quickly
@given(pairs(2, 3), pairs(1, 3), pairs(0, 1), st.booleans())
def test_max_pool2d(size, stride, padding, ceil_mode):
    assume(stride != (1, 1))  # ONNX then takes another path, whose indices count the padding.
    x = normal(1, 1, 7, 8)
    theirs = {"kernel_shape": size, "strides": stride, "pads": padding * 2, "ceil_mode": ceil_mode}
    ours = {"kernel_size": size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
    values, indices = reference(ops.max_pool2d, x, **ours)
    assert_close(values, onnx_op("MaxPool", x, **theirs))
    assert_close(x.ravel()[indices], values)


def test_erf_is_within_two_ulps_of_the_c_library():
    x = np.append(np.linspace(-7, 7, 20_001), 2.0 ** np.linspace(-1074, 3, 5001))
    expected = np.array([math.erf(each) for each in x])
    np.testing.assert_array_max_ulp(reference(ops.erf, x), expected, 2)
