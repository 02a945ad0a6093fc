"""ONNX's own node tests and reference implementation, loaded from the onnx package."""

import pkgutil
from collections import Counter
from importlib import import_module

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node
from onnx.reference import ReferenceEvaluator

from opyard import ops
from opyard.ops.formats import BFLOAT16, E2M1, E2M3, E3M2, E4M3FN, E8M0, FLOAT32, INT8, UINT8
from tests.ops.compare import assert_same_bits, every_pattern, name_of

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
    """ONNX's other cases cast 2- and 4-bit integers, or cast to E8M0, which `cast` does not."""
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


def onnx_reference(op_type, *tensors, dtype, **attrs):
    inputs = {f"input{index}": tensor for index, tensor in enumerate(tensors)}
    code = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    node = onnx.helper.make_node(op_type, list(inputs), ["y"], output_dtype=code, **attrs)
    return ReferenceEvaluator(node).run(None, inputs)[0]


@pytest.mark.parametrize(
    ("granularity", "scale_shape"),
    [({"axis": 1}, ()), ({"axis": 0}, (6,)), ({"axis": 1, "block_size": 32}, (6, 4))],
    ids=["tensor", "axis", "blocks"],
)
@pytest.mark.parametrize(
    ("codes", "scale_dtype", "has_zero_point", "restored"),
    [
        (E2M3, FLOAT32, True, FLOAT32),
        (E3M2, E8M0, False, BFLOAT16),
        (E2M1, E8M0, False, FLOAT32),
        (E4M3FN, E8M0, False, FLOAT32),
        (UINT8, E8M0, True, BFLOAT16),
    ],
    ids=name_of,
)
def test_e8m0_scales_and_fp6_codes(
    codes, scale_dtype, has_zero_point, restored, granularity, scale_shape, device
):
    rng = np.random.default_rng(0)
    # Multiples of a sixteenth include ties, and the largest of them saturate.
    x = np.ldexp(rng.integers(-64, 65, (6, 100)) / 16, rng.integers(-4, 9, (6, 100))).astype("f4")
    parameters = [np.asarray(rng.uniform(0.1, 4, scale_shape)).astype(scale_dtype)]
    if has_zero_point:
        parameters.append(np.asarray(rng.integers(1, 4, scale_shape)).astype(codes))
    y = ops.quantize_affine(x, *parameters, dtype=codes, **granularity, device=device)
    assert_same_bits(
        y, onnx_reference("QuantizeLinear", x, *parameters, dtype=codes, **granularity)
    )
    attrs = {"dtype": restored, **granularity}
    expected = onnx_reference("DequantizeLinear", y, *parameters, **attrs)
    assert_same_bits(ops.dequantize_affine(y, *parameters, **attrs, device=device), expected)


def test_every_finite_e8m0_scale(device):
    scale = every_pattern(E8M0)[:-1]
    y = np.tile(np.array([[1], [-1], [0]], INT8), scale.size)
    x = ops.dequantize_affine(y, scale, axis=1, device=device)
    assert_same_bits(x, onnx_reference("DequantizeLinear", y, scale, dtype=FLOAT32))
    assert_same_bits(ops.quantize_affine(x, scale, axis=1, dtype=INT8, device=device), y)
