"""Faults from public bug reports of vendors and frameworks, planted in kernels of our own.

Each kernel is right unless `faulty` is set. The kit must fail the one and pass the other.
"""

import inspect

import ml_dtypes
import numpy as np
import pytest

import opyard as oy
from opyard import ops, testing
from opyard.testing.stretching import with_long_axes

FAULTS = []
NUMPY = {"device": "numpy"}


def reported(report, op, dtype="float32"):
    def add(kernel):
        FAULTS.append(pytest.param(op, dtype, kernel, id=f"{kernel.__name__}, {report}"))
        return kernel

    return add


def misread(x):
    """What a kernel reads if it takes x for a contiguous array."""
    return x if x.flags.c_contiguous else x.ravel(order="F")[::-1].reshape(x.shape)


@reported("pytorch#186278", "gelu", "bfloat16")
def tanh_overflows(faulty, x, *, approximate):
    y = ops.gelu(x, approximate=approximate, **NUMPY)
    if faulty and approximate:
        wide = x.astype(np.float32)
        y[np.isinf(np.exp(1.5957691 * (wide + 0.044715 * wide**3)))] = np.nan
    return y


@reported("mlx#4157", "sin")
def range_reduction_fails(faulty, x):
    y = ops.sin(x, **NUMPY)
    if faulty:
        rest = x - np.rint(x / np.float32(2 * np.pi)).astype(np.float64) * (2 * np.pi)
        np.copyto(y, np.sin(rest), where=np.abs(x) > 2**24)
    return y


@reported("onnxscript#2589", "floor_divide", "int32")
def integers_are_divided_as_floats(faulty, x, y):
    if faulty:
        return np.floor(x.astype(np.float32) / y.astype(np.float32)).astype(x.dtype)
    return ops.floor_divide(x, y, **NUMPY)


@reported("pytorch#24861", "remainder")
def large_quotient_is_rounded(faulty, x, y):
    right = ops.remainder(x, y, **NUMPY)
    if faulty:
        np.copyto(right, x - y * np.floor(x / y), where=np.isfinite(x / y) & (abs(x / y) > 2**24))
    return right


@reported("pytorch#38922", "argmax")
def second_thread_adds_its_offset(faulty, x, *, axis, keepdims):
    index = ops.argmax(x, axis=axis, keepdims=keepdims, **NUMPY)
    if faulty and x.size > 32768 and x.shape[axis] == 1:
        index.flat[index.size // 2 :] += index.size // 2
    return index


@reported("mlx#4274", "argmax")
def nan_is_skipped(faulty, x, *, axis, keepdims):
    x = np.where(np.isnan(x), -np.float32(np.inf), x) if faulty else x
    return ops.argmax(x, axis=axis, keepdims=keepdims, **NUMPY)


@reported("Paddle#43722", "cumsum")
def grid_has_65535_rows(faulty, x, *, axis):
    y = ops.cumsum(x, axis=axis, **NUMPY)
    if faulty and x.size > 65535 and axis % x.ndim != x.ndim - 1:
        lanes = np.moveaxis(y, axis, -1)
        lanes.flat[65535 * x.shape[axis] :] = 0
    return y


@reported("arrayfire#2283", "topk")
def only_256_are_ranked(faulty, x, *, k, axis, largest):
    values, indices = ops.topk(x, k=k, axis=axis, largest=largest, **NUMPY)
    if faulty and k > 256:
        np.moveaxis(indices, axis, 0)[256:] = 0
    return values, indices


@reported("tt-metal#22845", "concat", "bfloat16")
def fifty_tensors_fit(faulty, xs, *, axis):
    if faulty and len(xs) > 50:
        raise RuntimeError("too many runtime arguments")
    return ops.concat(xs, axis=axis, **NUMPY)


@reported("tt-mlir#8499", "gather", "int32")
def table_is_read_as_bfloat16(faulty, x, index, *, axis):
    x = x.astype(ml_dtypes.bfloat16).astype(x.dtype) if faulty else x
    return ops.gather(x, index, axis=axis, **NUMPY)


@reported("tt-xla#5929", "gather", "bfloat16")
def index_wraps_at_2048(faulty, x, index, *, axis):
    return ops.gather(x, index % 2048 if faulty else index, axis=axis, **NUMPY)


@reported("tensorflow#26969", "matmul")
def batch_stops_at_65535(faulty, x, y, *, transpose_x, transpose_y):
    out = ops.matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y, **NUMPY)
    if faulty and min(x.ndim, y.ndim) > 1 and out.ndim > 2:
        out.flat[65535 * out.shape[-2] * out.shape[-1] :] = 0
    return out


@reported("openvino#37499", "matmul", "float16")
def first_batch_is_not_broadcast(faulty, x, y, *, transpose_x, transpose_y):
    out = ops.matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y, **NUMPY)
    if faulty and x.ndim == y.ndim > 2:
        for axis in range(x.ndim - 2):
            if x.shape[axis] == 1:
                np.moveaxis(out, axis, 0)[1:] = 0
    return out


@reported("pytorch#18463", "conv2d")
def groups_share_a_channel_block(faulty, x, weight, bias, *, stride, padding, dilation, groups):
    steps = {"stride": stride, "padding": padding, "dilation": dilation}
    y = ops.conv2d(x, weight, bias, groups=groups, **steps, **NUMPY)
    if faulty and groups > 1 and weight.shape[1] < 16 and len(weight) % 16 == 0:
        y[:, len(weight) // groups :] = 0
    return y


@reported("pytorch#192212", "conv2d")
def strided_weight_is_misread(faulty, x, weight, bias, *, stride, padding, dilation, groups):
    steps = {"stride": stride, "padding": padding, "dilation": dilation}
    weight = misread(weight) if faulty else weight
    return ops.conv2d(x, weight, bias, groups=groups, **steps, **NUMPY)


@reported("flashinfer#1178", "softmax")
def masked_block_gives_nan(faulty, x, *, axis):
    y = ops.softmax(x, axis=axis, **NUMPY)
    if faulty and x.ndim and x.size:
        masked = np.moveaxis(x, axis, -1) == -np.inf
        whole_blocks = np.logical_and.reduceat(masked, range(0, x.shape[axis], 1024), axis=-1)
        np.moveaxis(y, axis, -1)[whole_blocks.any(-1)] = np.nan
    return y


@reported("executorch#22426", "attention")
def causal_mask_ends_bottom_right(faulty, query, key, value, mask, *, scale, causal):
    if faulty and causal and mask is None:
        queries, keys = query.shape[-2], key.shape[-2]
        mask, causal = np.tri(queries, keys, keys - queries, dtype=bool), False
    return ops.attention(query, key, value, mask, scale=scale, causal=causal, **NUMPY)


@reported("onnxruntime#28463", "layer_norm")
def variance_cancels(faulty, x, weight, bias, *, epsilon):
    y = ops.layer_norm(x, weight, bias, epsilon=epsilon, **NUMPY)
    if faulty and x.size:
        y[np.square(x).mean(-1) - np.square(x.mean(-1)) + np.float32(epsilon) < 0] = np.nan
    return y


@reported("DeepSpeed#581", "layer_norm", "float16")
def epsilon_is_lost_in_float16(faulty, x, weight, bias, *, epsilon):
    y = ops.layer_norm(x, weight, bias, epsilon=epsilon, **NUMPY)
    if faulty and x.size:
        y[(x.astype(np.float32).var(-1) + epsilon).astype(np.float16) == 0] = np.nan
    return y


@reported("onnxruntime#3442", "quantize_affine")
def int8_saturates_at_minus_127(faulty, x, scale, zero_point, *, axis, dtype):
    codes = ops.quantize_affine(x, scale, zero_point, axis=axis, dtype=dtype, **NUMPY)
    if faulty and codes.dtype == np.int8:
        codes[codes == -128] = -127
    return codes


def test_a_long_axis_never_makes_the_work_quadratic():
    (kernel,) = oy.kernels("attention", "numpy", "float32")
    for case in with_long_axes(kernel, next(testing.cases_for(kernel))):
        assert min(case.tensors[name].shape[-2] for name in ("query", "key")) < 100


def check(op, dtype, kernel, faulty):
    def planted(*tensors, **attrs):
        with np.errstate(all="ignore"):
            return kernel(faulty, *tensors, **attrs)

    planted.__signature__ = inspect.Signature([*inspect.signature(kernel).parameters.values()][1:])
    backend = oy.Backend("planted", interface=1)
    backend.kernel(op, [dtype])(planted)
    with oy.register_backend(backend):
        return testing.check_backend("planted")


@pytest.mark.parametrize(("op", "dtype", "kernel"), FAULTS)
def test_the_fault_is_caught(op, dtype, kernel):
    assert check(op, dtype, kernel, faulty=True).failures


@pytest.mark.slow
@pytest.mark.parametrize(("op", "dtype", "kernel"), FAULTS)
def test_the_sound_twin_passes(op, dtype, kernel):
    report = check(op, dtype, kernel, faulty=False)
    assert report.ok, report
