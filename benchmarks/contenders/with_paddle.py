"""PaddlePaddle, eager."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import paddle

from ..calls import Array, Call
from . import CORES, Contender, Spelling
from .formulas import Formulas, formulas
from .library import FLOAT8S, Function, Library

paddle.set_grad_enabled(False)
# It would otherwise use one thread.
paddle.base.core.set_num_threads(CORES)

_UNKNOWN_TO_NUMPY = FLOAT8S | {"bfloat16"}


def _from_numpy(array: Array) -> Any:
    name = array.dtype.name
    if name in _UNKNOWN_TO_NUMPY:
        return paddle.to_tensor(array.astype("float32")).astype(name)
    return paddle.to_tensor(array.copy())


def _to_numpy(tensor: Any) -> Array:
    array: Array = tensor.numpy()
    name = str(tensor.dtype).removeprefix("paddle.")
    return array.view(f"u{array.itemsize}") if name in _UNKNOWN_TO_NUMPY else array


LIBRARY = Library(
    module=paddle,
    native=FLOAT8S,
    from_numpy=_from_numpy,
    astype=lambda x, dtype: x.astype(dtype),
    bitcast=lambda x, dtype: x.reshape((-1,)).view(dtype).reshape(x.shape),
    take=paddle.index_select,
    lookup=lambda table, codes: table[codes.astype("int32")],
    pad_last_axis=lambda x, count: paddle.nn.functional.pad(x, [0, 0] * (x.ndim - 1) + [0, count]),
)


def _linear(call: Call) -> Function:
    kernel = getattr(paddle._C_ops, call.op)
    qmax, zero_point = call.attrs.get("qmax", 127), paddle.zeros(call.tensors[1].shape)
    attrs = call.attrs.get("quant_axis", -1), 8, -qmax - 1, qmax, call.attrs.get("round_type", 0)
    target = call.target or "float32"
    source = "float32" if call.op == "quantize_linear" else call.source

    def run(x: Any, scale: Any) -> Any:
        return kernel(x, scale, zero_point, None, None, *attrs, True, False)[0]

    if (call.source, target) == (source, "float32"):
        return run
    return lambda x, scale: run(x.astype(source), scale).astype(target)


def _built_ins(call: Call) -> Formulas:
    source, axis = call.source, call.attrs.get("axis")
    match call.op:
        case "quantize_linear" | "dequantize_linear":
            yield call.op, _linear(call)
        case "logical_and" | "logical_or" | "logical_xor":
            combine = getattr(paddle, call.op)
            yield "as bool", lambda x, y: combine(x.astype("bool"), y.astype("bool"))
        case "multiply" if source == "float16":
            yield "widened", lambda x, y: (x.astype("float32") * y.astype("float32")).astype(source)
        case "abs_max" if source != "float32":
            yield "widened", lambda x: x.astype("float32").abs().max(axis).astype(source)
        case "cast":
            dtype = call.attrs["dtype"]
            if {source, dtype} <= {"float16", "float32", "float64", *_UNKNOWN_TO_NUMPY}:
                yield "cast", partial(paddle.cast, dtype=getattr(paddle, dtype))
        case "squared_l2_norm":
            yield call.op, paddle._C_ops.squared_l2_norm
        case "reduce_sum":
            yield "sum", partial(paddle.sum, axis=axis)
        case "clip_by_norm":
            yield call.op, lambda x: paddle._C_ops.clip_by_norm(x, call.attrs["max_norm"])


def _bound(function: Function, call: Call, lib: Library = LIBRARY) -> Callable[[], Any]:
    return partial(function, *map(lib.tensor, call.tensors))


def _spellings(call: Call) -> Iterator[Spelling]:
    if call.view is None or call.op == "squared_l2_norm":
        for name, function in _built_ins(call):
            yield Spelling(name, partial(_bound, function, call))
    for name, lib, function in formulas(LIBRARY, call):
        yield Spelling(name, partial(_bound, function, call, lib))


CONTENDER = Contender(paddle.__version__, _spellings, _to_numpy)
