"""The kit's cases and the error bounds together catch kernels that are subtly wrong."""

from functools import partial

import numpy as np
import pytest

from opyard import ops
from opyard.ops.elementwise import ROWS
from opyard.ops.formats import BFLOAT16, FLOAT16, FLOAT32
from tests.model_ops.cases import arguments_of, cases_of, mismatch


def on_numpy(name):
    return partial(getattr(ops, name), device="numpy")


def is_caught(name, dtype, kernel):
    with np.errstate(all="ignore"):
        return any(
            mismatch(case, kernel(*arguments_of(case), **case.call.attrs))
            for case in cases_of(name, dtype)
        )


def with_mantissa(bits, x):
    """float32 values rounded to fewer bits. NaN, infinity and the largest values stay."""
    if getattr(x, "dtype", None) != FLOAT32:
        return x
    dropped = 23 - bits
    rounded = (x.view(np.uint32) + np.uint32(1 << (dropped - 1))) >> dropped << dropped
    return np.where(np.abs(x) < 1e38, np.asarray(rounded).view(FLOAT32), x)


FUNCTIONS = [name for name, row in ROWS.items() if row.ulps] + ["gelu"]
LAYERS = ["reduce_sum", "reduce_mean", "moments", "cumsum", "softmax", "log_softmax", "rms_norm"]
LAYERS += ["layer_norm", "batch_norm", "matmul", "linear", "attention", "conv2d", "adamw"]
LAYERS += ["conv2d_transpose", "conv2d_weight_grad", "scatter", "put_along_axis"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_that_loses_five_bits_is_caught(name):
    def kernel(*tensors, **attrs):
        return with_mantissa(18, on_numpy(name)(*tensors, **attrs))

    assert is_caught(name, "float32", kernel)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_that_reads_float32_with_13_bits_is_caught(name):
    # That is three bits more than TensorFloat-32 has.
    def kernel(*tensors, **attrs):
        return on_numpy(name)(*(with_mantissa(13, x) for x in tensors), **attrs)

    assert is_caught(name, "float32", kernel)


def ignoring(name, **defaults):
    return lambda *tensors, **attrs: on_numpy(name)(*tensors, **{**attrs, **defaults})


def one_pass_variance(x, *, axis, keepdims):
    mean = on_numpy("reduce_mean")(x, axis=axis, keepdims=keepdims)
    return mean, on_numpy("reduce_mean")(np.asarray(x * x), axis=axis, keepdims=keepdims) - mean**2


def softmax_with_no_shift(x, *, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def squares_in_float16(x, weight, *, epsilon):
    mean = (x * x).astype(FLOAT32).sum(-1, keepdims=True) / x.shape[-1]
    return (x / np.sqrt(mean + epsilon) * (1 if weight is None else weight)).astype(FLOAT16)


def bias_after_rounding(x, weight, bias):
    product = on_numpy("linear")(x, weight)
    return product if bias is None else product + bias


def last_of_ties(x, *, axis, keepdims):
    if x.ndim == 0:
        return np.array(0)
    return x.shape[axis] - 1 - np.flip(x, axis).argmax(axis, keepdims=keepdims)


def descending_by_reversal(x, *, axis, descending):
    order = on_numpy("argsort")(x, axis=axis)
    return np.flip(order, axis) if descending and x.ndim else order


def first_duplicate_wins(x, index, values, *, axis, reduce):
    flipped = np.flip(index, axis), np.flip(values, axis)
    return on_numpy("put_along_axis")(x, *flipped, axis=axis, reduce=reduce)


def heads_taken_in_turn(query, key, value, mask, **attrs):
    heads = np.arange(query.shape[-3]) % key.shape[-3]
    return on_numpy("attention")(query, key.take(heads, -3), value.take(heads, -3), mask, **attrs)


def flipped_window(x, weight, bias, **attrs):
    return on_numpy("conv2d_transpose")(x, weight[..., ::-1, ::-1], bias, **attrs)


def nan_skipped(x, **attrs):
    return on_numpy("max_pool2d")(np.where(np.isnan(x), FLOAT32.type(-np.inf), x), **attrs)


FAULTS = [
    ("gelu", "float32", ignoring("gelu", approximate=True)),
    ("rms_norm", "bfloat16", ignoring("rms_norm", epsilon=1e-6)),
    ("batch_norm", "float32", ignoring("batch_norm", epsilon=1e-5)),
    ("attention", "bfloat16", ignoring("attention", causal=False)),
    ("adamw", "float32", ignoring("adamw", step=10**6)),
    ("expm1", "float32", lambda x: np.exp(x) - 1),
    ("log1p", "float64", lambda x: np.log(1 + x)),
    ("silu", "bfloat16", lambda x: x * np.exp(x) / (BFLOAT16.type(1) + np.exp(x))),
    ("round", "float32", lambda x: np.trunc(x + np.copysign(FLOAT32.type(0.5), x))),
    ("maximum", "float32", np.fmax),
    ("negative", "float32", lambda x: 0 - x),
    ("floor_divide", "int32", lambda x, y: (x - np.fmod(x, y)) // y),
    ("add", "int64", lambda x, y: (x + y.astype(np.float64)).astype(np.int64)),
    ("moments", "float32", one_pass_variance),
    ("softmax", "float32", softmax_with_no_shift),
    ("rms_norm", "float16", squares_in_float16),
    ("linear", "bfloat16", bias_after_rounding),
    ("cumsum", "float16", lambda x, *, axis: np.cumsum(x, axis).reshape(x.shape)),
    ("argmax", "int64", last_of_ties),
    ("argsort", "float32", descending_by_reversal),
    ("put_along_axis", "int32", first_duplicate_wins),
    ("attention", "float16", heads_taken_in_turn),
    ("conv2d_transpose", "bfloat16", flipped_window),
    ("max_pool2d", "float32", nan_skipped),
]


@pytest.mark.parametrize(("name", "dtype", "kernel"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_well_known_mistake_is_caught(name, dtype, kernel):
    assert is_caught(name, dtype, kernel)
