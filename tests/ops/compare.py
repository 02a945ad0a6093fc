"""Exact comparison of arrays of any dtype."""

import numpy as np

import opyard as oy

DEVICES = ["numpy", "numba", "sim:0"]


def outputs_of(result):
    """An op's outputs as a tuple, however many it has."""
    return result if isinstance(result, tuple) else (result,)


def _is_nan(array):
    if array.dtype == oy.hifloat8:
        return array.view(np.uint8) == 0x80
    with np.errstate(invalid="ignore"):
        return array != array


def assert_same_bits(actual, expected):
    """Shape, dtype and bits must match, but any NaN matches any NaN."""
    assert isinstance(actual, np.ndarray)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    got, wanted = (array.view(f"u{array.itemsize}") for array in (actual, expected))
    differs = (got != wanted) & ~(_is_nan(actual) & _is_nan(expected))
    assert not differs.any(), (
        f"{differs.sum()} of {differs.size} differ, first at {np.argwhere(differs)[0].tolist()}: "
        f"got {actual[differs][:4]}, wanted {expected[differs][:4]}"
    )


def assert_holds(actual, values, dtype):
    """`actual` must be exactly these numbers in this dtype."""
    assert_same_bits(actual, np.array(values, np.float64).astype(dtype))
