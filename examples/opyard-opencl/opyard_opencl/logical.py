"""Logical ops. Truth is read from the bytes, so one OpenCL kernel serves every op and dtype."""

import math
from typing import Any

import numpy as np
import pyopencl as cl

from .programs import run
from .runtime import Tensor, backend

_INTEGERS = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
_DTYPES = (*_INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128")


@backend.kernel("logical_and", _DTYPES, limits={"y": _DTYPES})
def logical_and(x: Tensor, y: Tensor, *, out: Tensor) -> None:
    _combine(0b1000, x, y, out)


@backend.kernel("logical_or", _DTYPES, limits={"y": _DTYPES})
def logical_or(x: Tensor, y: Tensor, *, out: Tensor) -> None:
    _combine(0b1110, x, y, out)


@backend.kernel("logical_xor", _DTYPES, limits={"y": _DTYPES})
def logical_xor(x: Tensor, y: Tensor, *, out: Tensor) -> None:
    _combine(0b0110, x, y, out)


@backend.kernel("logical_not", _DTYPES)
def logical_not(x: Tensor, *, out: Tensor) -> None:
    _combine(0b0001, x, x, out)


def _combine(truth_table: int, x: Tensor, y: Tensor, out: Tensor) -> None:
    shape = out.spec.shape or (1,)
    walk = np.array([shape, _strides(x, len(shape)), _strides(y, len(shape))], np.int64)
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    axes = cl.Buffer(out.stream.device.context, flags, hostbuf=walk.T[::-1].copy())
    arguments = (out.memory, np.int32(truth_table), np.int32(len(shape)), axes)
    run(out.stream, "logical.combine", {}, out.spec.size, *arguments, *_side(x), *_side(y))


def _strides(x: Tensor, rank: int) -> list[int]:
    """In elements, and 0 along each axis that is broadcast."""
    shape = (1,) * (rank - x.spec.ndim) + x.spec.shape
    return [0 if shape[axis] == 1 else math.prod(shape[axis + 1 :]) for axis in range(rank)]


def _side(x: Tensor) -> list[Any]:
    dtype = x.spec.dtype
    width = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    top = 0xFF if dtype.name in _INTEGERS else 0x7F  # -0.0 is false
    return [x.memory, *map(np.int32, (dtype.itemsize, width, top))]
