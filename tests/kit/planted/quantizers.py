"""Planted faults in linear and affine quantization."""

import ml_dtypes
import numpy as np

from tests.kit.planted.catalog import along, f32, flushed, narrow, planted, round_away

INTEGER_CODES = ["int4", "uint4", "int8", "uint8", "int16"]


@planted(
    "quantize_linear",
    {
        "float32": "zero point ignored, qmin ignored, round_type ignored, divides by the step, "
        "adds a half, clamps before the zero point, no guard for a zero scale, first scale only, "
        "clamp swallows nan, negative zero lost, scalar tail rounds away, 13 bits are 12",
        "bfloat16": "multiplies in bfloat16",
    },
    supports=lambda *_, qmax, **__: "FP8" if qmax in (448, 57344) else None,
)
def quantize_linear(
    fault, x, scale, zero_point=None, *, quant_axis, bit_length, qmin, qmax, round_type
):
    if fault == "first scale only" and quant_axis == 2:
        scale = scale[:1]
    if fault == "13 bits are 12" and bit_length == 13:
        qmax //= 2
    values, scale = f32(x), along(f32(scale), quant_axis, x.ndim)
    guard = fault != "no guard for a zero scale"
    guarded = np.where(guard & (scale <= 1e-30), scale + np.float32(1e-6), scale)
    if round_type == 1:
        values = np.where(values < -scale, -scale, np.where(values > scale, scale, values))
    steps = qmax * (1 / guarded) * values
    if fault == "divides by the step":
        steps = values / (guarded / qmax)
    if fault == "multiplies in bfloat16":
        steps = f32(narrow(steps, "bfloat16"))
    codes = round_away(steps) if round_type and fault != "round_type ignored" else np.rint(steps)
    if fault == "adds a half" and round_type:
        codes = np.copysign(np.floor(np.abs(steps) + np.float32(0.5)), steps)
    if fault == "scalar tail rounds away":
        in_tail = (np.arange(x.size) >= x.size // 16 * 16).reshape(x.shape)
        codes = np.where(in_tail, round_away(steps), codes)
    if fault == "qmin ignored":
        qmin = -qmax - 1
    if fault == "clamps before the zero point":
        codes = codes.clip(qmin, qmax)
    if zero_point is not None and fault != "zero point ignored":
        codes = codes + along(zero_point.astype(np.float32), quant_axis, x.ndim)
    if fault == "clamp swallows nan":
        codes = np.where(np.isnan(codes), qmin, codes)
    if fault == "negative zero lost":
        codes = codes + np.float32(0)
    return np.where(codes < qmin, qmin, np.where(codes > qmax, qmax, codes))


@planted(
    "dequantize_linear",
    {"int8": "multiplies by the step, subtracts in int8, overflows, caches the scale"},
    limits={"scale": ["float32"]},
)
def dequantize_linear(fault, x, scale, zero_point=None, *, quant_axis, cache={}):  # noqa: B006
    if fault == "caches the scale":
        scale = cache.setdefault(scale.shape, scale.copy())
    scale, codes = along(scale, quant_axis, x.ndim), x.astype(np.float32)
    if zero_point is not None:
        offset = along(zero_point, quant_axis, x.ndim)
        wraps = fault == "subtracts in int8"
        codes = np.asarray((x if wraps else codes) - offset, np.float32)
    values = codes * (scale / 127) if fault == "multiplies by the step" else codes * scale / 127
    if fault == "overflows":
        return values
    most = np.finfo(np.float32).max
    rescaled = (codes * scale.astype(np.float64) / 127).clip(-most, most).astype(np.float32)
    return np.where(np.isinf(codes * scale), rescaled, values)


@planted(
    "quantize_linear_train",
    {"float32": "rate ignored, state not decayed, updates in place, one array twice, skips nan"},
    limits={"only_observer": [True]},
)
def train(fault, x, accum=None, state=None, *, quant_axis, moving_rate, only_observer):
    rate = np.float32(0.9 if fault == "rate ignored" else moving_rate)
    axes = tuple(axis for axis in range(x.ndim) if axis != quant_axis)
    reduce = np.fmax.reduce if fault == "skips nan" else np.maximum.reduce
    peak = np.reshape(reduce(np.abs(x), axes, initial=0), -1)
    total = peak if accum is None else rate * f32(accum).reshape(-1) + peak
    total = np.where(np.isinf(peak), peak, np.minimum(total, np.finfo(np.float32).max))
    count = np.ones(1, np.float32)
    if state is not None:
        count += f32(state).reshape(1) * (1 if fault == "state not decayed" else rate)
        if fault == "updates in place" and state.flags.writeable:
            state[...] = count
    shared = fault == "one array twice" and state is None
    return x.copy(), total if shared else total / count, total, count


def _blocked(values, shape, axis, block_size):
    if block_size == 0 or values.size == 1:
        return along(values, axis, len(shape))
    return values.take(np.arange(shape[axis]) // block_size, axis)


@planted(
    "quantize_affine",
    {
        "float32": "reciprocal, ties away, zero point first, nan is zero, wraps through int32, "
        "symmetric range, divides in float64, even blocks, flushes the scale, int4 clamped as int8",
        "float16": "reciprocal, divides in float16, scale rounded to float16",
        "bfloat16": "reciprocal",
    },
    limits={"dtype": INTEGER_CODES},
)
def quantize_affine(fault, x, scale, zero_point=None, *, axis, block_size, dtype):
    if fault == "even blocks" and block_size and x.size:
        block_size = -(-x.shape[axis] // scale.shape[axis])
    values, scale = f32(x), _blocked(f32(scale), x.shape, axis, block_size)
    offset = 0
    if zero_point is not None:
        offset = _blocked(zero_point.astype(np.float32), x.shape, axis, block_size)
    match fault:
        case "reciprocal":
            steps = np.where((scale > 1e-30) & (scale < 1e30), values * (1 / scale), values / scale)
        case "divides in float64":
            steps = values.astype(np.float64) / scale
        case "divides in float16":
            steps = f32(narrow(values / scale, "float16"))
        case "scale rounded to float16":
            steps = values / f32(narrow(scale, "float16"))
        case "flushes the scale":
            steps = values / flushed(scale)
        case _:
            steps = values / scale
    is_nan = np.isnan(steps)
    steps = np.where(is_nan, 0, steps)
    codes = (round_away(steps) if fault == "ties away" else np.rint(steps)) + offset
    match fault:
        case "zero point first":
            codes = np.rint(steps + offset)
        case "nan is zero":
            codes = np.where(is_nan, 0, codes)
        case "wraps through int32":
            codes = np.where(np.isfinite(codes) & (codes >= 2**31), -(2**31), codes)
    limits = ml_dtypes.iinfo(
        np.int8 if fault == "int4 clamped as int8" and dtype == "int4" else dtype
    )
    least = max(limits.min, -limits.max) if fault == "symmetric range" else limits.min
    return np.asarray(codes.clip(least, limits.max)).astype(np.int32).astype(dtype)


@planted(
    "quantize_affine",
    {"float16": "reciprocal, ties away, 48 is taken for 32"},
    limits={"dtype": ["int8"], "axis": [-1], "block_size": [0, 48]},
    supports=lambda x, *_, **__: None if x.ndim == 2 and x.shape[1] % 64 == 0 else "not tiled",
)
def narrow_quantize_affine(fault, x, scale, *, axis, block_size, dtype):
    """A first port: whole tiles, one dtype, and a block size that no sample lists."""
    if fault == "48 is taken for 32" and block_size:
        scale, block_size = np.resize(scale, (len(x), x.shape[1] // 32)), 32
    return quantize_affine(fault, x, scale, axis=axis, block_size=block_size, dtype=dtype)


@planted(
    "dequantize_affine",
    {
        "int4": "no sign extension, last block unscaled, rounds twice",
        "int32": "subtracts exactly",
        "float8_e4m3fn": "zero point ignored, overflow is inf",
    },
    limits={"scale": ["float32", "float16"], "dtype": ["float32", "float16"]},
)
def dequantize_affine(fault, x, scale, zero_point=None, *, axis, block_size, dtype):
    codes = (x.view(np.uint8) & 15 if fault == "no sign extension" else x).astype(np.float32)
    scale = f32(scale)
    if fault == "rounds twice":
        scale = f32(narrow(scale, dtype))
    if fault == "last block unscaled" and block_size and x.shape[axis] % block_size:
        np.moveaxis(scale, axis, 0)[-1] = 1
    if zero_point is not None and fault != "zero point ignored":
        offset = _blocked(zero_point, x.shape, axis, block_size)
        codes = codes - offset.astype(np.float32)
        if fault == "subtracts exactly":
            codes = np.asarray(x.astype(np.int64) - offset, np.float32)
    most = np.inf if fault == "overflow is inf" else np.finfo(dtype).max
    return narrow((codes * _blocked(scale, x.shape, axis, block_size)).clip(-most, most), dtype)
