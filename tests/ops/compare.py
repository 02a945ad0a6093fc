"""Exact comparison of arrays of any dtype."""

import numpy as np

import opyard as oy
from opyard.ops.formats import FLOAT_FORMATS
from opyard.registry import schema_of
from opyard.registry.call.arguments import read_arguments
from opyard.registry.call.compare import EXACT, Judge, compare
from opyard.registry.op.inference import infer

DEVICES = ["numpy", "numba", "sim:0"]


def outputs_of(result):
    """An op's outputs as a tuple, however many it has."""
    return result if isinstance(result, tuple) else (result,)


def assert_same_bits(actual, expected):
    """Shape, dtype and bits must match, but any NaN matches any NaN."""
    assert isinstance(actual, np.ndarray)
    mismatch = compare(actual, expected)
    assert mismatch is None, str(mismatch)


def agree(op, *tensors, **attrs):
    expected, *others = (outputs_of(op(*tensors, **attrs, device=device)) for device in DEVICES)
    for outputs in others:
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same_bits(actual, wanted)


def assert_holds(actual, values, dtype):
    """`actual` must be exactly these numbers in this dtype."""
    assert_same_bits(actual, np.array(values, np.float64).astype(dtype))


def f32(values):
    return np.array(values, np.float32)


def every_pattern(dtype):
    """Every code of a float format of 16 bits or fewer."""
    dtype = oy.as_dtype(dtype)
    return np.arange(1 << FLOAT_FORMATS[dtype].bits).astype(f"u{dtype.itemsize}").view(dtype)


def as_float64(array):
    """The values of an array, read by ml_dtypes wherever it knows the format."""
    if array.dtype in (oy.hifloat8, oy.float4_e1m2):
        return oy.ops.cast(array, dtype="float64", device="numpy")
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64)


def name_of(value):
    """A test id for dtypes; pytest names everything else."""
    return oy.dtype_name(value) if isinstance(value, np.dtype) else None


def compare_call(op, tensors, attrs, actual, expected):
    """The first wrong output of `op(*tensors, **attrs)`, allowing for the op's error bound."""
    schema, attrs = schema_of(op), dict(attrs)
    arguments = read_arguments(schema, tensors, attrs)
    call = infer(schema, arguments.layouts(), attrs)
    inputs = [x for x in arguments.values if x is not None]
    return Judge(call, inputs, call.unpack(expected)).mismatch(call.unpack(actual), EXACT)
