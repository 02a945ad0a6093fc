"""The shapes at which `bench` times a kernel when it is given no workload."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..registry import DType, Kernel, Layout, Spec, schema_of
from ..registry.op.inference import Call
from ..registry.op.names import BUILT_IN_PREFIX
from .entries import make_call

_SIDE = 1024
_MATRIX, _ROW, _IMAGES = (_SIDE, _SIDE), (_SIDE,), (1, 64, 56, 56)
_HEADS, _FILTERS = (1, 8, 256, 64), (64, 64, 3, 3)
_ROW_INDEX, _FULL_INDEX = Spec(_ROW, "int64"), Spec(_MATRIX, "int64")
_TRANSPOSED = {"strides": (1, _SIDE)}

# The tensors and attributes of each call. A shape stands for a tensor of the kernel's dtype. An op
# that is not listed gets a matrix for each tensor that it needs.
_CALLS: dict[str, list[tuple[list[Any], dict[str, Any]]]] = {
    "matmul": [([(256, _SIDE), _MATRIX], {}), ([(1, _SIDE), _MATRIX], {})],
    "linear": [([(256, _SIDE), _MATRIX], {}), ([(1, _SIDE), _MATRIX], {})],
    "attention": [([_HEADS, _HEADS, _HEADS], {})],
    "conv2d": [([_IMAGES, _FILTERS], {"padding": 1})],
    "conv2d_transpose": [([_IMAGES, _FILTERS], {"padding": 1})],
    "conv2d_weight_grad": [([_IMAGES, _IMAGES], {"kernel_size": 3, "padding": 1})],
    "max_pool2d": [([(1, 64, 112, 112)], {"kernel_size": 3, "stride": 2, "padding": 1})],
    "batch_norm": [([_IMAGES, (64,), (64,), (64,), (64,)], {})],
    "layer_norm": [([_MATRIX, _ROW, _ROW], {})],
    "rms_norm": [([_MATRIX, _ROW], {})],
    "where": [([Spec(_MATRIX, "bool"), _MATRIX, _MATRIX], {})],
    "cast": [([_MATRIX], {"dtype": "float32"}), ([_MATRIX], {"dtype": "bfloat16"})],
    "concat": [([_MATRIX, _MATRIX], {"axis": 1})],
    "gather": [([_MATRIX, _ROW_INDEX], {})],
    "scatter": [([_MATRIX, _ROW_INDEX, _MATRIX], {})],
    "take_along_axis": [([_MATRIX, _FULL_INDEX], {"axis": 1})],
    "put_along_axis": [([_MATRIX, _FULL_INDEX, _MATRIX], {"axis": 1})],
    "strided_copy": [([(_SIDE**2,)], {"shape": _MATRIX, **_TRANSPOSED})],
    "strided_update": [([(_SIDE**2,), _MATRIX], _TRANSPOSED)],
    "full": [([], {"shape": _MATRIX, "value": 1})],
    "arange": [([], {"count": _SIDE**2})],
    "topk": [([_MATRIX], {"k": 8})],
    "adamw": [([_MATRIX] * 4, {"step": 1})],
}


def standard_calls(kernel: Kernel) -> Iterator[Call]:
    """The standard calls for a kernel's op and dtype. There are none if the op refuses them."""
    schema, name = schema_of(kernel.full_op_name), kernel.full_op_name
    listed = _CALLS.get(name.removeprefix(BUILT_IN_PREFIX)) if BUILT_IN_PREFIX in name else None
    for shapes, attrs in listed or [([_MATRIX] * schema.required_tensors, {})]:
        names = schema.tensor_names(len(shapes))
        tensors = {name: _layout(x, kernel.dtype) for name, x in zip(names, shapes, strict=False)}
        dtype = {"dtype": kernel.dtype} if schema.key is None else {}
        with suppress(TypeError, ValueError):
            yield make_call(name, tensors, attrs | dtype)


def _layout(tensor: Any, dtype: DType) -> Layout:
    return Layout(tensor.shape, tensor.dtype) if isinstance(tensor, Spec) else Layout(tensor, dtype)
