"""Ops and helpers that the device tests share."""

import inspect
import re

import numpy as np

import opyard as oy

X = np.float32([1, -2, 3, -4])


@oy.define_op
def devices_double(x):
    """Twice x."""
    return oy.Spec(x.shape, x.dtype)


@oy.register_kernel(devices_double, "numpy", ["float32", "int8"])
def _double(x):
    return x + x


def next_line():
    """A pattern for the caller's next line, as a report names it."""
    frame = inspect.currentframe().f_back
    return re.escape(f"{frame.f_code.co_filename}:{frame.f_lineno + 1}") + r"\b"


def values(array):
    return oy.to_host(array).tolist()


def row(array, index):
    """`array[index]`, as a view."""
    return oy.as_strided(array, array.shape[1:], array.strides[1:], index * array.strides[0])


def column(matrix, index):
    """`matrix[:, index]`, as a view."""
    return oy.as_strided(matrix, matrix.shape[:1], matrix.strides[:1], index * matrix.strides[1])
