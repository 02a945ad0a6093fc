"""Linear quantization. Inference has made the attributes canonical, and checked the scales."""

import math
from typing import Any

import numpy as np
import pyopencl as cl

from .programs import FLOATS, c_type, run
from .runtime import Tensor, backend

_CODES = (*FLOATS, "int8", "uint8", "int16", "uint16", "int32")
_LIMITS = {"scale": FLOATS, "zero_point": _CODES, "out": _CODES}
_LARGEST = {"float": "FLT_MAX", "double": "DBL_MAX"}
# These values of qmax select the grids of float8_e4m3fn and float8_e5m2.
_GRIDS = {
    448: {"GRID_MANTISSA_BITS": 3, "GRID_LEAST_EXPONENT": -6},
    57344: {"GRID_MANTISSA_BITS": 2, "GRID_LEAST_EXPONENT": -14},
}


@backend.kernel("quantize_linear", FLOATS, limits=_LIMITS)
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None,
    *,
    quant_axis: int | None,
    bit_length: int | None,  # qmin and qmax already express it
    qmin: int,
    qmax: int,
    round_type: int,
    only_observer: bool,
    dtype: Any,  # that of `out`
    out: Tensor,
) -> None:
    if only_observer:
        return _copy(x, out)
    macros = _types(x, scale, zero_point, out, work=c_type(x)) | _GRIDS.get(qmax, {})
    operands = _operands(x, scale, zero_point, out, quant_axis)
    attributes = map(np.int32, (qmin, qmax, round_type))
    return run(out.stream, "linear.quantize", macros, x.spec.size, *operands, *attributes)


@backend.kernel("dequantize_linear", _CODES, limits=_LIMITS)
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None,
    *,
    quant_axis: int | None,
    bit_length: int | None,  # of the range, only qmax enters the formula
    qmin: int,
    qmax: int,
    only_observer: bool,
    dtype: Any,
    out: Tensor,
) -> None:
    if only_observer:
        return _copy(x, out)
    macros = _types(x, scale, zero_point, out, work=c_type(scale))
    operands = _operands(x, scale, zero_point, out, quant_axis)
    return run(out.stream, "linear.dequantize", macros, x.spec.size, *operands, np.int32(qmax))


def _copy(x: Tensor, out: Tensor) -> None:
    # A buffer may be longer than its tensor, and OpenCL has no empty copies.
    if nbytes := x.spec.nbytes:
        out.stream.issue(cl.enqueue_copy(out.stream.queue, out.memory, x.memory, byte_count=nbytes))


def _types(
    x: Tensor, scale: Tensor, zero_point: Tensor | None, out: Tensor, work: str
) -> dict[str, Any]:
    macros = {"IN": c_type(x), "SCALE": c_type(scale), "OUT": c_type(out)}
    macros |= {"WORK": work, "WORK_MAX": _LARGEST[work]}
    if zero_point is not None:
        macros["ZERO"] = c_type(zero_point)
    if c_type(out) in _LARGEST:
        macros["OUT_MAX"] = _LARGEST[c_type(out)]
    return macros


def _operands(
    x: Tensor, scale: Tensor, zero_point: Tensor | None, out: Tensor, axis: int | None
) -> list[Any]:
    """The arguments that linear.cl calls OPERANDS, less the count."""
    inner = 1 if axis is None else math.prod(x.spec.shape[axis + 1 :])
    zeros, zero_count = (zero_point.memory, zero_point.spec.size) if zero_point else (None, 1)
    counts = map(np.int64, (inner, scale.spec.size, zero_count))
    return [out.memory, x.memory, scale.memory, zeros, *counts]
