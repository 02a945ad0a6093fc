"""ONNX's own node tests, loaded from the onnx package."""

import pkgutil
from collections import Counter
from importlib import import_module

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

from opyard import ops
from tests.ops.compare import assert_same_bits

MODULES = {"quantizelinear", "dequantizelinear", "cast", "and", "or", "xor", "not"}
LOGICAL = {
    "And": ops.logical_and,
    "Or": ops.logical_or,
    "Xor": ops.logical_xor,
    "Not": ops.logical_not,
}


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def op_type(case):
    return case.model.graph.node[0].op_type


def is_offered(case):
    """We cast only between floats, and never to E8M0."""
    if op_type(case) != "Cast":
        return True
    [source], [target] = ([as_array(v).dtype.name for v in side] for side in case.data_sets[0])
    return "float" in source and "float" in target and "e8m0" not in target


def load_cases():
    # Importing a module records its cases. Some releases spell the modules "and_" and so on.
    with np.errstate(all="ignore"):
        for module in pkgutil.iter_modules(node.__path__):
            if module.name.rstrip("_") in MODULES:
                import_module(f"{node.__name__}.{module.name}")
    return list(filter(is_offered, node._NodeTestCases))


CASES = load_cases()


def run(case, inputs, device):
    attrs = {a.name: onnx.helper.get_attribute_value(a) for a in case.model.graph.node[0].attribute}
    for name in attrs.keys() & {"to", "output_dtype"}:
        attrs["dtype"] = onnx.helper.tensor_dtype_to_np_dtype(attrs.pop(name))
    if op_type(case) == "Cast":
        return ops.cast(*inputs, **attrs, device=device)
    if op_type(case) in LOGICAL:
        return LOGICAL[op_type(case)](*inputs, device=device)
    op = ops.quantize_affine if op_type(case) == "QuantizeLinear" else ops.dequantize_affine
    return op(*inputs, **{"axis": 1, **attrs}, device=device)


def test_the_cases_were_all_found():
    found = Counter("logical" if op_type(case) in LOGICAL else op_type(case) for case in CASES)
    assert found >= Counter(QuantizeLinear=13, DequantizeLinear=14, Cast=38, logical=27)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, device):
    inputs, [expected] = ([as_array(value) for value in side] for side in case.data_sets[0])
    if op_type(case) == "Cast" and expected.dtype.name == "float4_e2m1fn":
        # The case computes its result with ml_dtypes, and older releases turn NaN into -0.
        expected = np.where(np.isnan(inputs[0]), np.abs(expected), expected)
    assert_same_bits(run(case, inputs, device), expected)
