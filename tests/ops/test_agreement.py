"""Numba and the simulated device give NumPy's bits, over whole ranges and in any layout.

Dtypes and modes come from short lists, because each combination compiles a kernel.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from opyard.ops.formats import E2M1, E4M3FN, E8M0, FLOAT32, FLOATS
from opyard.ops.layout import block_scale_shape, blocked_shape
from tests.ops import strategies as draws
from tests.ops.compare import agree, as_float64, name_of
from tests.ops.strategies import quick


def combinations(dtypes, *rows):
    """Parametrize over rows of dtype names and then attributes, and give each test `data`."""
    cases = [(*map(oy.as_dtype, row[:-1]), row[-1]) for row in rows]
    ids = ["-".join([*row[:-1], *(f"{k}={v}" for k, v in row[-1].items())]) for row in rows]
    parametrize = pytest.mark.parametrize(f"{dtypes}, attrs", cases, ids=ids)
    return lambda test: parametrize(quick(given(data=st.data())(test)))


def broadcast_pair(data):
    shape = data.draw(draws.shapes())
    squeezed = st.tuples(*(st.sampled_from([length, length, 1]) for length in shape))
    return data.draw(squeezed), data.draw(squeezed)[data.draw(st.integers(0, len(shape))) :]


def channels(data, shape):
    """An axis or None, and the shape of the scales along it."""
    axis = data.draw(st.sampled_from([None, *range(len(shape))]))
    return axis, () if axis is None else (shape[axis],)


def data_and_scales(data, x_dtype, shape, scale_dtype, scale_shape, steps=0):
    """Data, and scales that are usually about 2^steps times smaller, so that few codes saturate."""
    near = data.draw(draws.exponents(x_dtype))
    x = data.draw(draws.floats(x_dtype, shape, near=near))
    scale_near = data.draw(st.sampled_from([near - steps, near - steps, None]))
    return x, data.draw(draws.scales(scale_dtype, scale_shape, scale_near))


def zero_points(data, dtype, shape):
    if data.draw(st.booleans()):
        return None
    values = np.array(data.draw(draws.codes(dtype, data.draw(st.sampled_from([shape, ()])))))
    values[~np.isfinite(as_float64(values))] = 0
    return values


@combinations(
    "left, right",
    ("bool", "bool", {}),
    ("float32", "int8", {}),
    ("bfloat16", "float64", {}),
    ("complex64", "float8_e4m3fnuz", {}),
    ("float8_e8m0fnu", "complex128", {}),
    ("int4", "uint64", {}),
)
def test_logical(left, right, attrs, data):
    x_shape, y_shape = broadcast_pair(data)
    x, y = data.draw(draws.codes(left, x_shape)), data.draw(draws.codes(right, y_shape))
    agree(data.draw(st.sampled_from([ops.logical_and, ops.logical_or, ops.logical_xor])), x, y)
    agree(ops.logical_not, x)


@combinations(
    "source",
    ("float64", {"dtype": "bfloat16"}),
    ("float64", {"dtype": "float16"}),
    ("float64", {"dtype": "float32"}),
    ("float64", {"dtype": "float8_e5m2fnuz", "saturate": False}),
    ("float64", {"dtype": "hifloat8", "round_mode": "hybrid"}),
    ("float32", {"dtype": "float16"}),
    ("float32", {"dtype": "bfloat16"}),
    ("float32", {"dtype": "float8_e4m3fn"}),
    ("float32", {"dtype": "hifloat8"}),
    ("float32", {"dtype": "hifloat8", "round_mode": "hybrid", "saturate": False}),
    ("hifloat8", {"dtype": "float8_e4m3fn"}),
    ("float8_e5m2", {"dtype": "hifloat8"}),
    ("float8_e8m0fnu", {"dtype": "float6_e3m2fn"}),
)
def test_cast(source, attrs, data):
    values = draws.floats if source in FLOATS else draws.codes
    agree(ops.cast, data.draw(values(source, data.draw(draws.shapes()))), **attrs)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@quick
@given(data=st.data())
def test_multiply(dtype, data):
    agree(ops.multiply, *(data.draw(draws.floats(dtype, shape)) for shape in broadcast_pair(data)))


@combinations(
    "dtype, factor_dtype",
    ("float16", "float32", {}),
    ("bfloat16", "float64", {}),
    ("float32", "float32", {}),
    ("float32", "float64", {}),
    ("float64", "float16", {}),
)
def test_products_with_one_factor(dtype, factor_dtype, attrs, data):
    x = data.draw(draws.floats(dtype, data.draw(draws.shapes())))
    factor = data.draw(draws.floats(factor_dtype, data.draw(st.sampled_from([(), (1,)]))))
    agree(ops.multiply, x, factor)
    agree(ops.squared_l2_norm_grad, x, factor)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@quick
@given(data=st.data())
def test_abs_max(dtype, data):
    x = data.draw(draws.floats(dtype, data.draw(draws.shapes(most=4))))
    axes = tuple(axis for axis in range(x.ndim) if data.draw(st.booleans()))
    agree(ops.abs_max, x, axis=axes, keepdims=data.draw(st.booleans()))


@combinations(
    "dtype, scale_dtype",
    ("float32", "float32", {}),
    ("float32", "float64", {"round_type": 1, "dtype": "int8"}),
    ("float16", "float16", {"dtype": "int4"}),
    ("bfloat16", "float32", {"qmin": 0, "qmax": 255, "dtype": "uint8"}),
    ("float64", "float64", {"round_type": 1, "bit_length": 16}),
    ("float32", "float32", {"qmax": 2**24 - 1, "dtype": "int64"}),
    ("float32", "float32", {"qmax": 448}),
    ("float64", "float32", {"dtype": "float8_e5m2"}),
)
def test_quantize_linear(dtype, scale_dtype, attrs, data):
    shape = data.draw(draws.shapes())
    axis, scale_shape = channels(data, shape)
    x, scale = data_and_scales(data, dtype, shape, scale_dtype, scale_shape)
    on_fp8_grid = attrs.get("qmax") == 448 or "float8" in attrs.get("dtype", "")
    zero_point = None if on_fp8_grid else zero_points(data, oy.as_dtype("int8"), scale_shape)
    agree(ops.quantize_linear, x, scale, zero_point, quant_axis=axis, **attrs)


@combinations(
    "dtype, scale_dtype",
    ("int8", "float32", {}),
    ("int4", "float16", {}),
    ("int64", "float32", {"dtype": "float64"}),
    ("float32", "float32", {"dtype": "bfloat16"}),
    ("float64", "float64", {"bit_length": 16}),
    ("float64", "float32", {}),
    ("float8_e5m2", "bfloat16", {}),
)
def test_dequantize_linear(dtype, scale_dtype, attrs, data):
    shape = data.draw(draws.shapes())
    axis, scale_shape = channels(data, shape)
    x, scale = data.draw(draws.codes(dtype, shape)), draws.scales(scale_dtype, scale_shape)
    zero_point = None
    if "float8" not in dtype.name:
        zero_point = zero_points(data, oy.as_dtype("int8"), scale_shape)
    agree(ops.dequantize_linear, x, data.draw(scale), zero_point, quant_axis=axis, **attrs)


@combinations(
    "dtype",
    ("float32", {}),
    ("bfloat16", {"dtype": "int8", "round_type": 1}),
    ("float64", {"only_observer": True}),
)
def test_quantize_linear_train(dtype, attrs, data):
    shape = data.draw(draws.shapes())
    axis, scale_shape = channels(data, shape)
    x, accum = data_and_scales(data, dtype, shape, FLOAT32, scale_shape or (1,))
    state = data.draw(draws.scales(FLOAT32, (1,), near=3))
    statistics = (data.draw(st.sampled_from([given, None])) for given in (accum, state))
    rate = data.draw(st.sampled_from([0.9, 0, 1, 0.3]))
    agree(ops.quantize_linear_train, x, *statistics, quant_axis=axis, moving_rate=rate, **attrs)


def affine_layout(data):
    shape = data.draw(draws.shapes())
    axis, scale_shape = channels(data, shape)
    block_size = 0 if axis is None else data.draw(st.just(0) | draws.block_sizes)
    if block_size:
        scale_shape = blocked_shape(shape, axis, block_size)
    return shape, scale_shape, {"axis": axis, "block_size": block_size}


@combinations(
    "dtype, codes",
    ("float32", "int8", {}),
    ("float32", "uint16", {}),
    ("float16", "uint4", {}),
    ("bfloat16", "int2", {}),
    ("float64", "uint8", {}),
    ("float32", "float8_e4m3fn", {}),
    ("float32", "float8_e5m2fnuz", {"saturate": False}),
    ("bfloat16", "float4_e2m1fn", {}),
)
def test_quantize_affine(dtype, codes, attrs, data):
    shape, scale_shape, layout = affine_layout(data)
    x, scale = data_and_scales(data, dtype, shape, dtype, scale_shape, steps=4)
    zero_point = zero_points(data, codes, scale_shape)
    agree(ops.quantize_affine, x, scale, zero_point, dtype=codes, **layout, **attrs)


@combinations(
    "codes, scale_dtype",
    ("int8", "float32", {}),
    ("uint4", "float16", {}),
    ("int2", "float32", {"dtype": "bfloat16"}),
    ("int32", "float64", {}),
    ("float8_e5m2", "float32", {}),
    ("float4_e2m1fn", "bfloat16", {"dtype": "float64"}),
)
def test_dequantize_affine(codes, scale_dtype, attrs, data):
    shape, scale_shape, layout = affine_layout(data)
    x, scale = data.draw(draws.codes(codes, shape)), draws.scales(scale_dtype, scale_shape)
    zero_point = zero_points(data, codes, scale_shape)
    agree(ops.dequantize_affine, x, data.draw(scale), zero_point, **layout, **attrs)


def block_layout(data):
    shape = data.draw(draws.shapes(2, 3))
    group_list, list_type = data.draw(draws.group_lists(shape[-2]))
    sizes = {
        "row_block_size": data.draw(st.just(1) | draws.block_sizes),
        "col_block_size": data.draw(draws.block_sizes),
    }
    return shape, group_list, list_type, sizes


@combinations(
    "dtype",
    ("bfloat16", {"dst_type": "float8_e4m3fn"}),
    ("float16", {"dst_type": "float8_e5m2"}),
    ("float32", {"dst_type": "float8_e4m3fn"}),
    ("float32", {"dst_type": "int8"}),
    ("bfloat16", {"dst_type": "hifloat8"}),
    ("float32", {"dst_type": "hifloat8", "round_mode": "hybrid"}),
    ("bfloat16", {"dst_type": "hifloat8", "dst_type_max": 15}),
    ("bfloat16", {"dst_type": "hifloat8", "dst_type_max": 0.3}),
)
def test_block_quantizers(dtype, attrs, data):
    shape, group_list, list_type, sizes = block_layout(data)
    x = data.draw(draws.floats(dtype, shape))
    min_scale = data.draw(st.sampled_from([0, 0, 50, 1e-40, 3e38]))
    attrs = {**attrs, **sizes, "min_scale": min_scale}
    agree(ops.dynamic_block_quant, x, **attrs)
    agree(ops.grouped_dynamic_block_quant, x, group_list, group_list_type=list_type, **attrs)


@combinations(
    "codes, scale_dtype",
    ("float8_e4m3fn", "float32", {}),
    ("float8_e5m2", "float32", {"dtype": "bfloat16"}),
    ("hifloat8", "bfloat16", {"dtype": "float16"}),
    ("int8", "float64", {}),
)
def test_block_dequant(codes, scale_dtype, attrs, data):
    shape, group_list, list_type, sizes = block_layout(data)
    group_list = data.draw(st.sampled_from([group_list, None]))
    groups = None if group_list is None else group_list.size
    scale = data.draw(draws.floats(scale_dtype, block_scale_shape(shape, *sizes.values(), groups)))
    y = data.draw(draws.codes(codes, shape))
    agree(ops.block_dequant, y, scale, group_list, group_list_type=list_type, **sizes, **attrs)


def element_shapes(data, attrs):
    """The shape of some elements, and of the codes that store them."""
    shape = data.draw(draws.shapes(least=1))
    if not attrs.get("packed"):
        return shape, shape
    pairs = blocked_shape(shape, -1, 2)
    return (*shape[:-1], 2 * pairs[-1]), pairs


def mx_layout(data, shape):
    axis = data.draw(st.integers(-1, len(shape) - 1))
    return {"axis": axis, "block_size": data.draw(draws.block_sizes)}


@combinations(
    "dtype",
    ("bfloat16", {}),
    ("bfloat16", {"packed": True, "scale_rule": "even"}),
    ("bfloat16", {"scale_rule": "rceil", "dst_type_max": 9.3}),
    ("float32", {"round_mode": "floor", "scale_rule": "ceil"}),
    ("float32", {"dst_type": "float8_e4m3fn", "scale_rule": "rceil"}),
    ("float16", {"dst_type": "float8_e5m2", "scale_rule": "even", "round_mode": "round"}),
    ("float32", {"dst_type": "float6_e2m3fn", "scale_rule": "rceil"}),
    ("bfloat16", {"dst_type": "float6_e3m2fn", "round_mode": "floor"}),
    ("float32", {"dst_type": "float4_e1m2", "scale_rule": "ceil"}),
)
def test_dynamic_mx_quant(dtype, attrs, data):
    shape, _ = element_shapes(data, attrs)
    x = data.draw(draws.floats(dtype, shape))
    agree(ops.dynamic_mx_quant, x, **mx_layout(data, shape), **attrs)


@combinations(
    "codes",
    ("float8_e5m2", {}),
    ("float6_e2m3fn", {"dtype": "float16"}),
    ("float4_e2m1fn", {"dtype": "float64"}),
    ("float4_e1m2", {"dtype": "bfloat16"}),
    ("uint8", {"packed": True, "dtype": "bfloat16"}),
)
def test_mx_dequant(codes, attrs, data):
    shape, stored = element_shapes(data, attrs)
    layout = mx_layout(data, shape)
    scale = data.draw(draws.codes(E8M0, blocked_shape(shape, *layout.values())))
    agree(ops.mx_dequant, data.draw(draws.codes(codes, stored)), scale, **layout, **attrs)


@combinations(
    "dtype",
    ("bfloat16", {}),
    ("float16", {"round_mode": "round"}),
    ("float32", {"round_mode": "floor"}),
)
def test_the_dual_mx_ops(dtype, attrs, data):
    x = data.draw(draws.floats(dtype, data.draw(draws.shapes(least=2))))
    agree(ops.dynamic_mx_quant_with_dual_axis, x, **attrs)
    agree(ops.dynamic_dual_level_mx_quant, x, **attrs)


def tensor_scales(data):
    return np.maximum(data.draw(draws.scales(FLOAT32, ())), np.float32(2.0**-120))


@combinations("dtype", ("bfloat16", {"packed": True}), ("float16", {}), ("float32", {}))
def test_nvfp4_quant(dtype, attrs, data):
    shape, _ = element_shapes(data, attrs)
    x = data.draw(draws.floats(dtype, shape))
    agree(ops.nvfp4_quant, x, **attrs)
    agree(ops.nvfp4_quant, x, tensor_scales(data), **attrs)


@combinations("codes", (E2M1.name, {}), ("uint8", {"packed": True, "dtype": "bfloat16"}))
def test_nvfp4_dequant(codes, attrs, data):
    shape, stored = element_shapes(data, attrs)
    y = data.draw(draws.codes(codes, stored))
    scale = data.draw(draws.codes(E4M3FN, blocked_shape(shape, -1, 16)))
    agree(ops.nvfp4_dequant, y, scale, tensor_scales(data), **attrs)
