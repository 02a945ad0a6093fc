"""ONNX Runtime, for the ops that are one operator or a short chain of them."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from ..calls import Array, Call, aligned_copy
from . import CORES, Contender, Spelling

_OPSET, _IR_VERSION = 23, 11
_LOGICAL = {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"}
_NIBBLES = (TensorProto.INT4, TensorProto.FLOAT4E2M1)


def _onnx_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class _Graph:
    """A graph under construction. A value is its name."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def add(self, operator: str, *inputs: str, **attrs: Any) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attrs))
        return output

    def constant(self, value: Any, dtype: str = "int64") -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def cast(self, value: str, dtype: str) -> str:
        return self.add("Cast", value, to=_onnx_type(dtype))


def _outputs(graph: _Graph, call: Call, x: str, *others: str) -> list[str]:
    """Add the op's nodes. The runtime removes a Cast that changes nothing."""
    add, cast, attrs = graph.add, graph.cast, call.attrs
    working = "float64" if call.source == "float64" else "float32"
    granularity = {name: attrs[name] for name in ("axis", "block_size") if name in attrs}

    def reduce(operator: str, value: str) -> str:
        axes = [graph.constant([attrs["axis"]])] if "axis" in attrs else []
        return add(operator, value, *axes, keepdims=0)

    match call.op:
        case op if op in _LOGICAL:
            return [add(_LOGICAL[op], *(cast(value, "bool") for value in (x, *others)))]
        case "cast":
            return [cast(x, attrs["dtype"])]
        case "multiply":
            return [cast(add("Mul", cast(x, call.tensors[1].dtype.name), *others), call.source)]
        case "squared_l2_norm_grad":
            twice = add("Add", *others, *others)
            return [cast(add("Mul", cast(x, working), twice), call.source)]
        case "squared_l2_norm":
            return [reduce("ReduceSumSquare", cast(x, working))]
        case "reduce_sum":
            return [reduce("ReduceSum", cast(x, working))]
        case "abs_max":
            return [cast(reduce("ReduceMax", add("Abs", cast(x, working))), call.source)]
        case "quantize_affine":
            if len(others) == 1 and "block_size" not in attrs:
                others = (*others, graph.constant(np.zeros(call.tensors[1].shape), attrs["dtype"]))
            granularity["output_dtype"] = _onnx_type(attrs["dtype"])
            return [add("QuantizeLinear", cast(x, "float32"), *others, **granularity)]
        case "dequantize_affine":
            return [cast(add("DequantizeLinear", x, *others, **granularity), attrs["dtype"])]
        case "quantize_linear" if not attrs.keys() & {"qmax", "round_type"}:
            shape = [-1 if i == attrs.get("quant_axis") else 1 for i in range(len(call.shape))]
            inverse = add("Reciprocal", add("Reshape", *others, graph.constant(shape)))
            low, high = graph.constant(-128, working), graph.constant(127, working)
            scaled = add("Mul", cast(x, working), add("Mul", cast(inverse, working), high))
            return [cast(add("Clip", add("Round", scaled), low, high), call.target or working)]
        case "block_dequant" if attrs["row_block_size"] == len(others) == 1:
            values = add("DequantizeLinear", x, *others, block_size=attrs["col_block_size"])
            return [cast(values, attrs["dtype"])]
    return []


def _value(array: Array) -> Any:
    element, stored = _onnx_type(array.dtype), aligned_copy(array).view(f"u{array.itemsize}")
    if element in _NIBBLES:
        flat = stored.reshape(-1)
        flat[: flat.size // 2] = flat[::2] & 15 | flat[1::2] << 4
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(stored, element)


def _to_numpy(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    data = np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), np.uint8)
    if value.element_type() in _NIBBLES:
        data = np.stack([data & 15, data >> 4], axis=-1)
    return data.view(helper.tensor_dtype_to_np_dtype(value.element_type())).reshape(value.shape())


def _session(call: Call, graph: _Graph, names: list[str], outputs: list[str]) -> Any:
    inputs = [
        helper.make_tensor_value_info(name, _onnx_type(tensor.dtype), tensor.shape)
        for name, tensor in zip(names, call.tensors, strict=True)
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    model = helper.make_model(
        helper.make_graph(graph.nodes, call.op, inputs, results),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _prepare(call: Call, graph: _Graph, names: list[str], outputs: list[str]) -> Callable[[], Any]:
    session = _session(call, graph, names, outputs)
    feeds = dict(zip(names, map(_value, call.tensors), strict=True))
    # Plain `run` costs less, but gives only the dtypes that NumPy has.
    gives_numpy = np.dtype(call.target or call.source).isbuiltin == 1
    return partial(session.run if gives_numpy else session.run_with_ort_values, outputs, feeds)


def _spellings(call: Call) -> Iterator[Spelling]:
    if "hifloat8" in (call.source, call.target):
        return
    graph, names = _Graph(), [f"input{index}" for index in range(len(call.tensors))]
    x = names[0]
    if call.view == "transposed" and call.op != "squared_l2_norm":
        x = graph.add("Transpose", x)
    elif call.view == "strided":
        start, end, axis, step = (graph.constant([n]) for n in (0, 2**62, 1, 2))
        x = graph.add("Slice", x, start, end, axis, step)
    outputs = _outputs(graph, call, x, *names[1:])
    if outputs:
        yield Spelling("graph", partial(_prepare, call, graph, names, outputs))


CONTENDER = Contender(onnxruntime.__version__, _spellings, _to_numpy)
