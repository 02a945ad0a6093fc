"""Seeded arguments for each kind of row. Every builder takes the shape first."""

import functools
import math
from typing import Any

import numpy as np

import opyard as oy
from opyard import ops

from .calls import Array, Call, Shape

# Odd, so that rows of a matrix do not repeat, and too long for a branch predictor to learn.
_POOL_SIZE = 2**20 + 7
_PEAK = 4.0
_CODE_PEAKS = {"int8": 127, "uint8": 127, "int4": 7, "float8_e4m3fn": 448, "float4_e2m1fn": 6}


@functools.cache
def _pool(dtype: str, seed: int, sparse: bool) -> Array:
    values = np.random.default_rng(seed).standard_normal(_POOL_SIZE, np.float32)
    if sparse:
        return np.ceil(np.maximum(values, 0)).astype(oy.as_dtype(dtype))
    return np.asarray(ops.cast(values, dtype=dtype, device="numpy"))


def gaussian(shape: Shape, dtype: str, seed: int = 0, sparse: bool = False) -> Array:
    """Standard normal values; if `sparse`, small whole numbers of which a random half are 0."""
    return np.resize(_pool(dtype, seed, sparse)[: math.prod(shape)], shape)


def _scales(shape: Shape, peak: float) -> Array:
    return np.asarray(np.random.default_rng(2).uniform(0.8, 1.2, shape) * peak, np.float32)


def unary(shape: Shape, op: str, source: str, view: str | None = None, **attrs: Any) -> Call:
    """An op of one tensor. With a `view`, `shape` is still what the op sees."""
    if view == "transposed":
        shape = shape[::-1]
    elif view == "strided":
        shape = (shape[0], 2 * shape[1])
    return Call(op, (gaussian(shape, source, sparse=op == "logical_not"),), attrs, view)


def binary(shape: Shape, op: str, left: str, right: str, broadcast: str | None = None) -> Call:
    """An op of two tensors. The second may be a "row", a "column" or a "scalar"."""
    shapes = {None: shape, "row": shape[-1:], "column": (shape[0], 1), "scalar": ()}
    sparse = op.startswith("logical")
    x = gaussian(shape, left, 0, sparse)
    return Call(op, (x, gaussian(shapes[broadcast], right, 1, sparse)))


def linear(shape: Shape, source: str, **attrs: Any) -> Call:
    axis = attrs.get("quant_axis")
    scale = _scales((1,) if axis is None else (shape[axis],), _PEAK)
    return Call("quantize_linear", (gaussian(shape, source), scale), attrs)


def affine(shape: Shape, source: str, dtype: str, **attrs: Any) -> Call:
    """`quantize_affine`, with a zero point for unsigned codes."""
    axis = attrs.get("axis")
    if axis is None:
        scale_shape = []
    elif "block_size" in attrs:
        scale_shape = list(shape)
        scale_shape[axis] = math.ceil(shape[axis] / attrs["block_size"])
    else:
        scale_shape = [shape[axis]]
    scale = _scales(tuple(scale_shape), _PEAK / _CODE_PEAKS[dtype])
    zero_point = [np.full(scale.shape, 128, np.uint8)] if dtype == "uint8" else []
    tensors = (gaussian(shape, source), scale, *zero_point)
    return Call("quantize_affine", tensors, {"dtype": dtype, **attrs})


def blocks(
    shape: Shape,
    source: str,
    dst_type: str,
    height: int = 1,
    groups: int = 0,
    even: bool = False,
    view: str | None = None,
) -> Call:
    """Blocks of `height` by 128, in `groups` groups of rows: `even` ones, or random ones."""
    attrs = {"dst_type": dst_type, "row_block_size": height, "col_block_size": 128}
    call = unary(shape, "dynamic_block_quant", source, view, **attrs)
    if not groups:
        return call
    rows = shape[-2]
    if even:
        ends = np.arange(1, groups) * rows // groups
    else:
        ends = np.sort(np.random.default_rng(3).integers(0, rows, groups - 1))
    group_list = np.append(ends, rows).astype(np.int32)
    return Call("grouped_dynamic_block_quant", (*call.tensors, group_list), attrs, view)


_INVERSES = {
    "quantize_linear": ("dequantize_linear", {"quant_axis"}),
    "quantize_affine": ("dequantize_affine", {"axis", "block_size"}),
    "dynamic_block_quant": ("block_dequant", {"row_block_size", "col_block_size"}),
    "grouped_dynamic_block_quant": ("block_dequant", {"row_block_size", "col_block_size"}),
    "dynamic_mx_quant": ("mx_dequant", {"axis", "packed"}),
    "nvfp4_quant": ("nvfp4_dequant", {"packed"}),
}


def inverse(call: Call, dtype: str) -> Call:
    """The call that dequantizes the result of `call` to `dtype`."""
    op, shared = _INVERSES[call.op]
    result = getattr(ops, call.op)(*call.tensors, **call.attrs)
    outputs = result if isinstance(result, tuple) else (result,)
    attrs = {name: value for name, value in call.attrs.items() if name in shared}
    return Call(op, (*outputs, *call.tensors[1:]), {**attrs, "dtype": dtype})


def given_tensor_scale(shape: Shape, source: str) -> Call:
    tensors = (gaussian(shape, source), _scales((), _PEAK / 2688))
    return Call("nvfp4_quant", tensors, {"packed": True})


def gradients(shape: Shape, dtypes: tuple[str, ...]) -> Call:
    """`shape[0]` tensors with `shape[1]` elements on average; as in a model, a third are tiny."""
    count, mean = shape
    sizes = (max(mean // 256, 1), mean, 2 * mean - mean // 256)
    tensors = [gaussian((sizes[i % 3],), dtypes[i % len(dtypes)]) for i in range(count)]
    return Call("clip_by_global_norm", tuple(tensors), {"clip_norm": 1.0})
