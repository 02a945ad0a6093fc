"""Bad arguments are refused by name, and attributes that mean the same are made the same."""

import re
from itertools import product

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.ops.formats import BFLOAT16, E2M1, E4M3FN, E8M0, FLOATS, largest
from opyard.registry.op.catalog import schema_of
from opyard.registry.op.inference import infer
from tests.ops import vectors
from tests.ops.compare import f32, name_of

X = np.ones((4, 6), np.float32)
CODES = X.astype(np.int8)
FP4 = X.astype(E2M1)
SCALES = np.ones((4, 1), np.float32)
BLOCKS = {"row_block_size": 1, "col_block_size": 6}
INT8 = {"dtype": "int8"}
HIF8 = {"dst_type": "hifloat8"}

BAD_TYPES = [
    (ops.logical_and, (X, FP4), {}, "the dtype of y must be"),
    (ops.cast, (X.astype("complex64"),), {"dtype": "float32"}, "the dtype of x must be"),
    (ops.cast, (X,), {"dtype": E8M0}, "not float8_e8m0fnu"),
    (ops.cast, (X,), {"dtype": "float9"}, "dtype: "),
    (ops.cast, (X,), {"dtype": E4M3FN, "saturate": "no"}, "saturate must be True or False"),
    (ops.multiply, (X, X.astype(np.float16)), {}, "y must be float32 like x"),
    (ops.reduce_sum, (X,), {"axis": True}, "axis must be an integer"),
    (ops.abs_max, (X,), {"axis": 1.0}, "axis must be an integer"),
    (ops.squared_l2_norm, (X,), {"dtype": "float16"}, "dtype must be float32 or float64"),
    (ops.clip_by_norm, (X, "1"), {}, "max_norm must be a number"),
    (ops.clip_by_global_norm, (X, 1), {}, "xs must be a list"),
    (ops.clip_by_global_norm, ([X, CODES], 1), {}, "xs[1]"),
    (ops.quantize_linear, (X, np.int8(1)), {}, "the dtype of scale"),
    (ops.quantize_linear, (X, 1), {"round_type": True}, "round_type must be an integer"),
    (ops.quantize_affine, (X, 1), {}, "the codes need a dtype"),
    (ops.quantize_affine, (X, 1, 3), {}, "the codes need a dtype"),
    (ops.quantize_affine, (X, 1, np.uint8(3)), INT8, "zero_point must have the codes' dtype"),
    (ops.dynamic_block_quant, (X.astype(np.float64),), {}, "the dtype of x must be"),
    (ops.dynamic_block_quant, (X,), {"col_block_size": 2.5}, "col_block_size must be an integer"),
    (ops.grouped_dynamic_block_quant, (X, [4.0]), {}, "the dtype of group_list"),
    (ops.block_dequant, (CODES, SCALES), {}, "row_block_size"),
    (ops.mx_dequant, (FP4, SCALES), {}, "scale must be float8_e8m0fnu"),
    (ops.mx_dequant, (FP4, SCALES.astype(E8M0)), {"packed": True}, "packed=True must be uint8"),
]

BAD_VALUES = [
    (ops.logical_or, (X, X.T), {}, "do not broadcast"),
    (ops.cast, (X,), {"dtype": "hifloat8", "round_mode": "rint"}, "'round' or 'hybrid'"),
    (ops.cast, (X,), {"dtype": E4M3FN, "round_mode": "round"}, "round_mode"),
    (ops.reduce_sum, (X,), {"axis": 2}, "axis 2 is out of range"),
    (ops.reduce_sum, (X,), {"axis": (1, -1)}, "twice"),
    (ops.squared_l2_norm_grad, (X, [1, 2]), {}, "out_grad must have one element"),
    (ops.clip_by_norm, (X, 0), {}, "max_norm must be positive"),
    (ops.clip_by_global_norm, ([X], np.nan), {}, "clip_norm"),
    (ops.quantize_linear, (X, [1] * 4), {}, "needs quant_axis"),
    (ops.quantize_linear, (X, [1] * 6), {"quant_axis": -1}, "not the last axis"),
    (ops.quantize_linear, (X, [1] * 4), {"quant_axis": -2}, "quant_axis"),
    (ops.quantize_linear, (X, [1] * 3), {"quant_axis": 0}, "scale must have shape (4,)"),
    (ops.quantize_linear, (X, -1), {}, "scale must be finite and not negative, not -1.0"),
    (ops.quantize_linear, (X, [1, 1, np.inf, 1]), {"quant_axis": 0}, "not inf at index [2]"),
    (ops.quantize_linear, (X, 1, 0.5), {}, "zero_point must be a whole number"),
    (ops.quantize_linear, (X, 1, [0, 0]), {}, "zero_point must have shape"),
    (ops.quantize_linear, (X, 1, 300), INT8, "zero_point"),
    (ops.quantize_linear, (X, 1), {"bit_length": 17}, "bit_length must be at most 16"),
    (ops.quantize_linear, (X, 1), {"bit_length": 8, "qmax": 255}, "more than bit_length=8"),
    (ops.quantize_linear, (X, 1), {"qmin": 127}, "qmin must be at most 126"),
    (ops.quantize_linear, (X, 1), {"dtype": "uint8"}, "uint8 cannot hold the range [-128, 127]"),
    (ops.quantize_linear, (X, 1), {"bit_length": 10, "dtype": BFLOAT16}, "cannot hold"),
    (ops.quantize_linear, (X, 1), {"qmax": 448, "dtype": "int16"}, "float8_e4m3fn grid"),
    (ops.quantize_linear, (X, 1), {"qmax": 448, "round_type": 1}, "round_type must be 0"),
    (ops.quantize_linear, (X, 1), {"qmax": 448, "qmin": 0}, "qmin must be -448"),
    (ops.quantize_linear, (X, 1, 0), {"qmax": 448}, "zero_point is not allowed"),
    (ops.quantize_linear, (X, 1), {"only_observer": True, **INT8}, "takes no dtype"),
    (ops.dequantize_linear, (CODES, np.nan), {}, "scale must be finite"),
    (ops.quantize_linear_train, (X, -1), {}, "accum must be finite and not negative"),
    (ops.quantize_linear_train, (X, 1, 1), {"quant_axis": 0}, "accum must have shape (4,)"),
    (ops.quantize_linear_train, (X,), {"moving_rate": 1.5}, "moving_rate must be from 0 to 1"),
    (ops.quantize_affine, (X, [1] * 6), INT8, "needs axis"),
    (ops.quantize_affine, (X, SCALES), {"axis": 1, "block_size": 4, **INT8}, "shape (4, 2)"),
    (ops.quantize_affine, (X, 1, np.nan), {"dtype": E4M3FN}, "zero_point must be finite"),
    (ops.dequantize_affine, (CODES, -SCALES), {"axis": 1, "block_size": 6}, "at index [0, 0]"),
    (ops.dynamic_block_quant, (X[0],), {}, "x must have shape [M, N] or [B, M, N]"),
    (ops.dynamic_block_quant, (X,), {"dst_type": 40}, "dst_type must be a dtype or the code"),
    (ops.dynamic_block_quant, (X,), {"row_block_size": 0}, "row_block_size must be at least 1"),
    (ops.dynamic_block_quant, (X,), {"min_scale": -1}, "min_scale"),
    (ops.dynamic_block_quant, (X,), {"dst_type_max": 15}, "dst_type_max needs dst_type hifloat8"),
    (ops.dynamic_block_quant, (X,), {**HIF8, "dst_type_max": 4e4}, "must be from 0 to 32768"),
    (ops.dynamic_block_quant, (X,), {**HIF8, "dst_type_max": 1e-60}, "too small for float32"),
    (ops.grouped_dynamic_block_quant, (X, [4]), {**HIF8, "dst_type_max": -1}, "dst_type_max"),
    (ops.dynamic_mx_quant, (X,), {"dst_type_max": 7}, "dst_type_max needs scale_rule 'rceil'"),
    (ops.dynamic_mx_quant, (X,), {"dst_type_max": 5, "scale_rule": "rceil"}, "from 6 to 12"),
    (ops.quantize_affine, (X, f32(np.nan).astype(E8M0)), INT8, "scale must be finite"),
    (
        ops.dequantize_affine,
        (CODES, f32([1, 2, np.nan, 4]).astype(E8M0)),
        {"axis": 0},
        "not nan at index [2]",
    ),
    (ops.grouped_dynamic_block_quant, (X, []), {}, "group_list must list one or more"),
    (ops.grouped_dynamic_block_quant, (X, [-1, 4]), {}, "-1 at index 0 is negative"),
    (ops.grouped_dynamic_block_quant, (X, [3, 2, 4]), {}, "2 at index 1 falls from 3"),
    (ops.grouped_dynamic_block_quant, (X, [2, 2]), {}, "must cover all 4 rows"),
    (
        ops.grouped_dynamic_block_quant,
        (X, np.array([2**63, 2**63, 4], np.uint64)),
        {"group_list_type": 1},
        "must cover all 4 rows",
    ),
    (ops.block_dequant, (CODES, SCALES, [4]), BLOCKS, "scale must have shape (5, 1)"),
    (ops.dynamic_mx_quant, (X,), {"scale_rule": "up"}, "scale_rule must be 'floor'"),
    (ops.dynamic_mx_quant, (X[:, :5],), {"packed": True}, "an even last axis"),
    (ops.dynamic_mx_quant, (X,), {"packed": True, "dst_type": E4M3FN}, "needs dst_type"),
    (ops.mx_dequant, (FP4, SCALES.astype(E8M0)), {"axis": 0}, "scale must have shape (1, 6)"),
    (ops.dynamic_mx_quant_with_dual_axis, (X[0],), {}, "x must have 2 or more dimensions"),
    (ops.dynamic_dual_level_mx_quant, (X,), {"round_mode": "hybrid"}, "round_mode"),
    (ops.nvfp4_quant, (f32(1),), {}, "x must have 1 or more dimensions"),
    (ops.nvfp4_quant, (X, 1e-37), {}, "tensor_scale must be finite and at least 2^-120"),
    (ops.nvfp4_dequant, (FP4, SCALES.astype(E4M3FN), np.inf), {}, "tensor_scale"),
]


@pytest.mark.parametrize(
    ("error", "op", "tensors", "attrs", "words"),
    [
        pytest.param(error, *case, id=f"{case[0].__name__}: {case[-1]}")
        for error, cases in [(TypeError, BAD_TYPES), (ValueError, BAD_VALUES)]
        for case in cases
    ],
)
def test_the_error_names_the_op_and_the_cause(error, op, tensors, attrs, words, device):
    with pytest.raises(error, match=f"^{op.__name__}: .*{re.escape(words)}"):
        op(*tensors, **attrs, device=device)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("length", [1, 5, 100, 300, 9000])
def test_a_bad_scale_is_refused_at_any_place_and_after_a_good_one(dtype, length):
    x, good = np.ones(length, np.float32), np.full(length, largest(dtype), dtype)
    good[length // 2] = -0.0
    ops.quantize_linear(x, good, quant_axis=0, device="numpy")
    for place, fault in product([0, -1], [-1, np.nan, np.inf, -np.inf]):
        bad = np.ones_like(good)
        bad[place] = fault
        with pytest.raises(ValueError, match="scale must be finite and not negative"):
            ops.quantize_linear(x, bad[::-1], quant_axis=0, device="numpy")


def test_an_attribute_is_checked_again_after_an_equal_one_of_another_type():
    ops.quantize_linear(X, 1, round_type=1, device="numpy")
    for wrong in (True, 1.0, [1]):
        with pytest.raises(TypeError, match="round_type must be an integer"):
            ops.quantize_linear(X, 1, round_type=wrong, device="numpy")
    capped = ops.dynamic_block_quant(X * 1e6, min_scale=np.array(2.0), device="numpy")
    assert capped.scale.tolist() == [[0.5]] * 4


def canonical(op, tensors, attrs):
    schema = schema_of(op)
    layouts = [oy.Layout(tensor.shape, tensor.dtype) for tensor in tensors]
    return infer(schema, layouts + [None] * (len(schema.tensors) - len(layouts)), attrs).attrs


@pytest.mark.parametrize(
    ("op", "tensors", "attrs"),
    [
        (ops.quantize_linear, (X, f32(1)), {"qmax": 127, "quant_axis": -1, "dtype": np.float32}),
        (ops.quantize_linear, (X, f32([1])), {"bit_length": np.int64(8), "quant_axis": 1}),
        (ops.dequantize_affine, (CODES, f32(1)), {"axis": 1, "dtype": "float32"}),
        (ops.dynamic_block_quant, (X,), {"dst_type": 35, "round_mode": "rint", "min_scale": 0}),
        (ops.dynamic_mx_quant, (X,), {"axis": 1, "dst_type": 40}),
        (ops.reduce_sum, (X,), {"axis": (-1, 0)}),
    ],
)
def test_other_spellings_of_the_defaults(op, tensors, attrs):
    assert canonical(op, tensors, attrs) == canonical(op, tensors, {})


@pytest.mark.parametrize("op", [op for op in vectors.OPS if not op.startswith("clip")])
def test_canonical_attributes_can_be_fed_back(op):
    for vector in vectors.load(op):
        attrs = canonical(op, vector.inputs, vector.attrs)
        assert canonical(op, vector.inputs, attrs) == attrs


@pytest.mark.parametrize("axis", [0, -1])
def test_a_0d_tensor_takes_the_axes_that_numpy_allows(axis, device):
    x = f32(-2)
    assert oy.to_host(ops.reduce_sum(x, axis=axis, device=device)) == np.sum(x, axis=axis)
    assert oy.to_host(ops.abs_max(x, axis=axis, keepdims=True, device=device)).tolist() == 2
    with pytest.raises(ValueError, match="out of range"):
        ops.reduce_sum(x, axis=(axis,), device=device)


def test_a_signalling_nan_in_a_zero_point_is_refused_without_a_warning():
    x, zero_point = np.ones(32), np.full(32, 0x7FF0000000000001, np.uint64).view(np.float64)
    with pytest.raises(ValueError, match="zero_point must be a whole number"):
        ops.quantize_linear(x, x, zero_point, quant_axis=0, device="numpy")
