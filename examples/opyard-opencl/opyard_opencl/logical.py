"""Logical ops. Truth is read from the bits, so a dtype needs no support from the device."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from .programs import C_TYPES, run
from .runtime import Tensor, backend

_INTEGERS = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
_DTYPES = (*_INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128")


def _truth_macros(name: str, x: Tensor) -> dict[str, Any]:
    dtype = x.spec.dtype
    words = 2 if dtype.kind == "c" else 1
    bits = 8 * dtype.itemsize // words
    mask = 2 ** (bits if dtype.name in _INTEGERS else bits - 1) - 1  # -0.0 is false
    word = C_TYPES[f"uint{bits}"]
    return {f"{name}_WORD": word, f"{name}_WORDS": words, f"{name}_MASK": f"{mask}UL"}


def _strides(x: Tensor, rank: int) -> list[int]:
    """In elements, and 0 along each axis that is broadcast."""
    shape = (1,) * (rank - x.spec.ndim) + x.spec.shape
    return [0 if shape[axis] == 1 else math.prod(shape[axis + 1 :]) for axis in range(rank)]


@backend.kernel("logical_not", _DTYPES)
def logical_not(x: Tensor, *, out: Tensor) -> None:
    run(out.stream, "logical.negate", _truth_macros("X", x), out.spec.size, out.memory, x.memory)


def _combine(operator: str, x: Tensor, y: Tensor, *, out: Tensor) -> None:
    shape = out.spec.shape or (1,)
    axes = np.array([shape, _strides(x, len(shape)), _strides(y, len(shape))], np.int64)
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    table = cl.Buffer(out.stream.device.context, flags, hostbuf=axes.T[::-1].copy())
    macros = {"COMBINE": operator, **_truth_macros("X", x), **_truth_macros("Y", y)}
    arguments = (out.memory, x.memory, y.memory, np.int32(len(shape)), table)
    run(out.stream, "logical.combine", macros, out.spec.size, *arguments)


for _op, _operator in {"logical_and": "&", "logical_or": "|", "logical_xor": "^"}.items():
    backend.kernel(_op, _DTYPES, limits={"y": _DTYPES})(partial(_combine, _operator))
