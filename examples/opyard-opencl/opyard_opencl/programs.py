"""Builds the OpenCL C kernels for the types of a call, and queues them."""

import threading
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from .runtime import Stream, Tensor

_C_TYPES = {
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "uint16": "ushort",
    "int32": "int",
    "float32": "float",
    "float64": "double",
}
FLOATS = ("float32", "float64")

# By default OpenCL C may fuse a multiply with an add, and may divide to within 2.5 ulp.
_PREAMBLE = "#pragma OPENCL FP_CONTRACT OFF\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
_EXACT_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"
# Fixed, because drivers compile a kernel again for each size of work-group.
_GROUP_SIZE = 64

# A kernel object holds its arguments until it is queued, so threads must take turns.
_arguments_lock = threading.Lock()


def c_type(tensor: Tensor) -> str:
    return _C_TYPES[tensor.spec.dtype.name]


def run(stream: Stream, name: str, macros: dict[str, Any], items: int, *arguments: Any) -> None:
    """Queue `file.kernel` on `items` work-items. Its first parameter gets that number."""
    if items == 0:
        return
    options = tuple(f"-D{macro}={value}" for macro, value in macros.items())
    kernel = _build(stream.device.context, name, options)
    with _arguments_lock:
        kernel.set_args(np.int64(items), *arguments)
        padded = items + -items % _GROUP_SIZE
        event = cl.enqueue_nd_range_kernel(stream.queue, kernel, (padded,), (_GROUP_SIZE,))
    stream.issue(event)


@cache
def _build(context: cl.Context, name: str, options: tuple[str, ...]) -> cl.Kernel:
    file, kernel = name.split(".")
    source = _PREAMBLE + (files(__package__) / f"{file}.cl").read_text(encoding="utf-8")
    return cl.Kernel(cl.Program(context, source).build([_EXACT_DIVISION, *options]), kernel)
