"""opyard's quantization ops as `torch.ops.opyard`."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounter

import opyard as oy
import opyard.torch
from opyard import ops
from opyard.torch.custom_ops.shapes import RESULT_SHAPES

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

custom = torch.ops.opyard
X = torch.randn(70, 6, generator=torch.Generator().manual_seed(0)).t()
SCALE = torch.tensor(1.5)
BLOCKS = {"row_block_size": 4, "col_block_size": 32}
FP4 = {"code_dtype": "float4_e2m1fn"}
# Each op's tensors, which are made on use, and its attributes.
CALLS = {
    "cast": (lambda: [X], {"dtype": "bfloat16"}),
    "quantize_linear": (lambda: [X, SCALE], {"bit_length": 4}),
    "quantize_linear_train": (lambda: [X], {"quant_axis": 0}),
    "dequantize_linear": (lambda: [X.round(), SCALE], {}),
    "quantize_affine": (lambda: [X, SCALE], {"dtype": "int4"}),
    "dequantize_affine": (lambda: [X.to(torch.int8), SCALE], {}),
    "dynamic_block_quant": (lambda: [X], BLOCKS),
    "grouped_dynamic_block_quant": (lambda: [X, torch.tensor([1, 6])], BLOCKS),
    "block_dequant": (lambda: custom.dynamic_block_quant(X, **BLOCKS), BLOCKS),
    "dynamic_mx_quant": (lambda: [X], {"packed": True}),
    "dynamic_mx_quant_with_dual_axis": (lambda: [X], {"dst_type": "float8_e4m3fn"}),
    "dynamic_dual_level_mx_quant": (lambda: [X.bfloat16()], {}),
    "mx_dequant": (lambda: custom.dynamic_mx_quant(X), FP4),
    "nvfp4_quant": (lambda: [X], {}),
    "nvfp4_dequant": (lambda: custom.nvfp4_quant(X, packed=True), {"packed": True}),
}
DIFFERENTIABLE = ("cast", "quantize_linear", "dequantize_linear")


def test_every_quantization_op_is_offered():
    offered = {name for name in oy.op_names() if "quant" in name and hasattr(ops, name)}
    assert offered - set(ops.weights.__all__) <= set(RESULT_SHAPES) == set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name):
    tensors, attrs = CALLS[name]
    first, *others = tensors()
    first = first.clone().requires_grad_(name in DIFFERENTIABLE)
    checks = ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    # PyTorch's check of the schema compares the inputs with an op that it lacks for float8.
    if not any("float8" in str(x.dtype) for x in (first, *others)):
        checks.append("test_schema")
    torch.library.opcheck(getattr(custom, name), (first, *others), attrs, test_utils=checks)


def as_bytes(results):
    each = results if isinstance(results, tuple) else [results]
    return [x.cpu().reshape(-1).view(torch.uint8).tolist() for x in each]


@pytest.mark.parametrize("name", CALLS)
def test_tensors_on_a_device_give_the_same_bytes(sim, name):
    tensors, attrs = CALLS[name]
    op = getattr(custom, name)
    with oy.trace() as log:
        actual = op(*[x.to(sim) for x in tensors()], **attrs)
    assert (name, "sim:0") in [(call.op, call.device) for call in log.calls]
    assert as_bytes(actual) == as_bytes(op(*tensors(), **attrs))


def test_the_results_are_opyards():
    codes, scale = custom.dynamic_mx_quant(X)
    expected = ops.dynamic_mx_quant(X)
    assert (codes.dtype, scale.dtype) == (torch.uint8, torch.float8_e8m0fnu)
    assert np.array_equal(codes, expected.y.view(np.uint8))
    assert np.array_equal(custom.mx_dequant(codes, scale, **FP4), ops.mx_dequant(*expected))
    with pytest.raises(TypeError, match=r"must be torch\.uint8"):
        custom.mx_dequant(X, scale, **FP4)


def fake_quantized(x):
    codes = custom.quantize_linear(x, SCALE, bit_length=4)
    return custom.dequantize_linear(codes, SCALE, bit_length=4)


def test_the_gradient_is_that_of_pytorchs_fake_quantization():
    # PyTorch's also lets through what lies within half a step of the ends.
    x = torch.tensor([-9, -1.7, -0.3, 0, 1.49, 1.7], requires_grad=True)
    theirs = torch.fake_quantize_per_tensor_affine(x, 1.5 / 7, 0, -8, 7)
    ours = fake_quantized(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)))


def loss(x):
    codes, scale = custom.dynamic_mx_quant(x.detach(), packed=True)
    rounded = opyard.torch.straight_through(x, custom.mx_dequant(codes, scale, packed=True))
    return (rounded * fake_quantized(x)).sum()


def test_a_whole_graph_compiles_with_equal_gradients():
    x = X.clone().requires_grad_()
    results = [function(x) for function in (torch.compile(loss, fullgraph=True), loss)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each, x) for each in results))


def test_one_compilation_serves_every_shape():
    counter = CompileCounter()
    compiled = torch.compile(lambda x: loss(x), backend=counter, fullgraph=True, dynamic=True)
    for shape in [(3, 70), (5, 128), (9, 200)]:
        compiled(torch.ones(shape))
    assert counter.frame_count == 1
