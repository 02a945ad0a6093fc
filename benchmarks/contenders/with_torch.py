"""PyTorch, eager and compiled."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from ..calls import Array, Call, aligned_copy
from . import Contender, Spelling
from .formulas import Formulas, formulas
from .library import FLOAT8S, Function, Library

torch.set_grad_enabled(False)

_SAME_WIDTH = {1: torch.uint8, 2: torch.uint16}
_QUANTIZED = {"int8": torch.qint8, "uint8": torch.quint8}


def _from_numpy(array: Array) -> Any:
    bits = aligned_copy(array).view(f"u{array.itemsize}")
    return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))


def to_numpy(tensor: Any) -> Array:
    if tensor.is_quantized:
        tensor = tensor.int_repr()
    elif tensor.is_floating_point() and tensor.itemsize in _SAME_WIDTH:
        tensor = tensor.view(_SAME_WIDTH[tensor.itemsize])
    return np.asarray(tensor.numpy())


LIBRARY = Library(
    module=torch,
    native=FLOAT8S,
    from_numpy=_from_numpy,
    astype=lambda x, dtype: x.to(getattr(torch, dtype)),
    bitcast=lambda x, dtype: x.view(getattr(torch, dtype)),
    take=lambda x, indices, axis: x.index_select(axis, indices),
    lookup=lambda table, codes: table[codes.int()],
    pad_last_axis=lambda x, count: torch.nn.functional.pad(x, (0, count)),
)


def bound(function: Function, call: Call, lib: Library = LIBRARY) -> Callable[[], Any]:
    return partial(function, *map(lib.tensor, call.tensors))


def compiled(function: Function, call: Call, lib: Library = LIBRARY) -> Callable[[], Any]:
    # Rows share code, and would otherwise pay for each other's guards.
    torch.compiler.reset()
    # By default a rounding to 16 bits between two steps is dropped, and this op needs its own.
    options = {"emulate_precision_casts": call.op == "dynamic_dual_level_mx_quant"}
    return bound(torch.compile(function, dynamic=False, fullgraph=True, options=options), call, lib)


def _clip_each(limit: float, *xs: Any) -> Any:
    """What torch.nn.utils.clip_grad_norm_ does, but into new tensors."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(xs, 2, torch.float32)))
    return torch._foreach_mul(xs, limit / norm.clamp(min=limit)), norm


def _built_ins(call: Call) -> Formulas:
    """Single operators that do the work of a formula."""
    axis = call.attrs.get("axis")
    wide = call.source in ("float32", "float64")
    norm = torch.linalg.vector_norm
    match call.op:
        case "cast" if hasattr(torch, call.source) and hasattr(torch, call.attrs["dtype"]):
            dtype = getattr(torch, call.attrs["dtype"])
            yield "to", lambda x: x.to(dtype)
        case "logical_and" if call.source == "bool":
            yield "&", torch.bitwise_and
        case "multiply":
            yield "mul", torch.mul
        case "squared_l2_norm_grad":
            yield "mul", lambda x, grad: x * (2 * grad.item())
        case "squared_l2_norm" if wide:
            yield "dot", lambda x: torch.dot(flat := x.view(-1), flat)
        case "squared_l2_norm":
            yield "vector_norm", lambda x: norm(x, dtype=torch.float32).square()
        case "reduce_sum":
            yield "sum with dtype", lambda x: x.sum(axis, dtype=torch.float32)
            if wide and axis == 0:
                ones = torch.ones(call.shape[0])
                yield "product with ones", lambda x: ones @ x
        case "abs_max":
            yield "aminmax", lambda x: torch.maximum(*map(torch.abs, torch.aminmax(x, dim=axis)))
        case "clip_by_norm":
            limit = call.attrs["max_norm"]
            yield "vector_norm", lambda x: x * (limit / max(norm(x).item(), limit))
        case "clip_by_global_norm":
            yield "foreach", partial(_clip_each, call.attrs["clip_norm"])


def _quantizer(call: Call, x: Array, dtype: str) -> Callable[[], Any]:
    """PyTorch's own quantized tensors."""
    scale, axis = call.tensors[1], call.attrs.get("axis")
    zero_point = call.tensors[2] if len(call.tensors) > 2 else np.zeros(scale.shape, np.int64)
    if axis is None:
        factors = scale.item(), zero_point.item()
        return partial(torch.quantize_per_tensor, _from_numpy(x), *factors, _QUANTIZED[dtype])
    tensors = map(_from_numpy, (x, scale, zero_point.astype(np.int64)))
    return partial(torch.quantize_per_channel, *tensors, axis, _QUANTIZED[dtype])


def _dequantizer(call: Call) -> Any:
    codes, scale = call.tensors
    return _quantizer(call, codes * scale, call.source)().dequantize


def _logical_bytes(op: str, *xs: Any) -> Any:
    """The compiler stores bools one at a time, and bytes a vector at a time."""
    return torch.where(getattr(torch, op)(*xs), 1.0, 0.0).to(torch.uint8)


def _eager(call: Call) -> Iterator[Spelling]:
    if call.op == "quantize_affine" and call.attrs["dtype"] in _QUANTIZED:
        yield Spelling("quantize", partial(_quantizer, call, call.tensors[0], call.attrs["dtype"]))
    if call.op == "dequantize_affine" and call.source in _QUANTIZED:
        yield Spelling("dequantize", partial(_dequantizer, call))
    # The sum over a transposed matrix is that over the matrix.
    if call.view is None or call.op == "squared_l2_norm":
        for name, function in _built_ins(call):
            yield Spelling(name, partial(bound, function, call))
    for name, lib, function in formulas(LIBRARY, call):
        yield Spelling(name, partial(bound, function, call, lib))


def _compiled(call: Call) -> Iterator[Spelling]:
    if call.op.startswith("logical") and call.view is None:
        yield Spelling("as bytes", partial(compiled, partial(_logical_bytes, call.op), call))
    for name, lib, function in formulas(LIBRARY, call):
        yield Spelling(name, partial(compiled, function, call, lib))


EAGER = Contender(str(torch.__version__), _eager, to_numpy)
COMPILED = Contender(str(torch.__version__), _compiled, to_numpy)
