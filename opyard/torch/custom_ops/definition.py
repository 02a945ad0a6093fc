"""Each custom op's schema, kernel and fake, read from the opyard op's signature.

A dtype is named by a string, since PyTorch lacks many. Codes of such a dtype travel as uint8, one
to a byte, and an op that reads them is told what they are by `code_dtype`.
"""

import inspect
import typing
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import opyard as oy
from opyard import ops

from ..memory.dtypes import TO_TORCH, as_ndarray, as_tensor, numpy_dtype
from ..memory.layouts import dense_strides
from ..memory.places import place_at
from ..memory.tensors import array_of, new_tensor, on_device
from ..private import example_size
from .shapes import RESULT_SHAPES


def define_custom_ops() -> None:
    for name in RESULT_SHAPES:
        op = getattr(ops, name)
        custom = torch.library.custom_op(
            f"opyard::{name}", partial(_run, op), mutates_args=(), schema=_schema(op)
        )
        custom.register_fake(partial(_fake, op))


def _parameters(op: Any) -> tuple[list[inspect.Parameter], list[inspect.Parameter]]:
    """The op's tensors and its attributes."""
    own = [p for p in inspect.signature(op).parameters.values() if p.name not in ("device", "out")]
    tensors = [p for p in own if p.kind is not p.KEYWORD_ONLY]
    return tensors, own[len(tensors) :]


def _schema(op: Any) -> str:
    def declare(parameter: inspect.Parameter) -> str:
        kind = parameter.annotation.removesuffix(" | None").replace("Any", "str")
        optional = "?" if parameter.default is None else ""
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        return f"{kind}{optional} {parameter.name}{default}"

    tensors, attributes = (list(map(declare, each)) for each in _parameters(op))
    if "dequant" in op.__name__ or op is ops.cast:
        attributes.append("str? code_dtype=None")
    fields = getattr(typing.get_type_hints(op)["return"], "_fields", None)
    results = f"({', '.join(f'Tensor {name}' for name in fields)})" if fields else "Tensor"
    return f"({', '.join([*tensors, '*', *attributes])}) -> {results}"


def _run(op: Any, *tensors: Any, code_dtype: str | None = None, **attrs: Any) -> Any:
    device = next((x.device for x in tensors if on_device(x)), None)
    arrays: list[Any] = [x if x is None else _array(x) for x in tensors]
    if code_dtype is not None:
        codes, dtype = arrays[0], _code_dtype(tensors[0], code_dtype)
        arrays[0] = oy.as_strided(codes, codes.shape, codes.strides, 0, dtype)
    results = op(*arrays, device=device and place_at(device).name, **attrs)
    if isinstance(results, tuple):
        return tuple(_tensor(result, device) for result in results)
    return _tensor(results, device)


def _array(x: Tensor) -> Any:
    if on_device(x):
        return array_of(x)
    array = as_ndarray(x)
    return array if array.ndim else array[()]  # a NumPy scalar is welcome on any device


def _tensor(array: Any, device: torch.device | None) -> Tensor:
    dtype = _torch_dtype(array.dtype)
    if device is None:
        return as_tensor(array.view(numpy_dtype(dtype)), dtype)
    shape = array.shape
    return new_tensor(place_at(device), array, array.nbytes, shape, dense_strides(shape), dtype)


def _torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return TO_TORCH.get(dtype, torch.uint8)


def _code_dtype(codes: Any, name: str) -> np.dtype[Any]:
    dtype = oy.as_dtype(name)
    if codes.dtype != _torch_dtype(dtype):
        raise TypeError(f"Codes of {name} must be {_torch_dtype(dtype)}, not {codes.dtype}")
    return dtype


def _fake(op: Any, *tensors: Any, code_dtype: str | None = None, **attrs: Any) -> Any:
    """Empty, contiguous results. The op checks the example's sizes, and gives the dtypes."""
    specs = [x if x is None else _example_spec(x.shape, numpy_dtype(x.dtype)) for x in tensors]
    first = tensors[0]
    if code_dtype is not None:
        specs[0] = _example_spec(first.shape, _code_dtype(first, code_dtype))
    inferred = oy.infer(op, *specs, **attrs)
    defaults = {p.name: p.default for p in _parameters(op)[1]}
    sizes = [x if x is None else x.shape for x in tensors]
    shapes = RESULT_SHAPES[op.__name__](*sizes, **defaults | attrs)
    outputs = inferred if isinstance(inferred, tuple) else [inferred]
    results = tuple(
        first.new_empty(shape, dtype=_torch_dtype(spec.dtype))
        for shape, spec in zip(shapes, outputs, strict=True)
    )
    return results if isinstance(inferred, tuple) else results[0]


def _example_spec(shape: Sequence[Any], dtype: np.dtype[Any]) -> oy.Spec:
    return oy.Spec(map(example_size, shape), dtype)
