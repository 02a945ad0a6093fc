"""Planted faults in block, MX and NVFP4 quantization."""

import ml_dtypes
import numpy as np

from opyard import ops
from tests.kit.planted.catalog import f32, flushed, narrow, planted

FP8 = ["float8_e4m3fn", "float8_e5m2"]


def maxima(x, size, axis=-1, combine=np.maximum):
    starts = np.arange(0, x.shape[axis], size)
    return combine.reduceat(x, starts, axis) if starts.size else x


def spread(values, size, length, axis=-1):
    return values.take(np.arange(length) // size, axis)


def codes_of(quotients, dtype):
    return narrow(np.where(np.isnan(quotients), np.float32(0), quotients), dtype)


@planted(
    "dynamic_block_quant",
    {
        "bfloat16": "reciprocal, scale by reciprocal, min_scale is a floor, "
        "zero block has scale 1, max skips nan, inf is capped, subnormal scale flushed, "
        "misses the last row, batches share scales, blocks of 128 rows at most",
        "float16": "reciprocal",
    },
    limits={"dst_type": FP8},
)
def block_quant(fault, x, *, dst_type, row_block_size, col_block_size, min_scale):
    values, most = f32(x), np.float32(ml_dtypes.finfo(dst_type).max)
    sizes = np.abs(values)
    if fault == "misses the last row" and row_block_size >= 128:
        sizes[..., row_block_size - 1 :: row_block_size, :] = 0
    if fault == "blocks of 128 rows at most":
        sizes[..., np.arange(x.shape[-2]) % row_block_size >= 128, :] = 0
    combine = np.fmax if fault == "max skips nan" else np.maximum
    peaks = maxima(maxima(sizes, col_block_size, -1, combine), row_block_size, -2, combine)
    if fault == "batches share scales" and x.ndim == 3 and x.size:
        peaks[:] = peaks[0]
    scale = peaks * (1 / most) if fault == "scale by reciprocal" else peaks / most
    cap = 1 / np.float32(min_scale)
    match fault:
        case "min_scale is a floor":
            scale = np.maximum(scale, np.float32(min_scale))
        case "inf is capped":
            scale = np.minimum(scale, cap)
        case _:
            scale = np.where(np.isfinite(scale), np.minimum(scale, cap), scale)
    if fault == "zero block has scale 1":
        scale[peaks == 0] = 1
    if fault == "subnormal scale flushed":
        scale = flushed(scale)
    each = spread(spread(scale, row_block_size, x.shape[-2], -2), col_block_size, x.shape[-1])
    quotients = values / each
    if fault == "reciprocal":
        quotients = np.where((each > 1e-30) & (each < 1e30), values * (1 / each), quotients)
    return codes_of(quotients, dst_type), scale


@planted(
    "grouped_dynamic_block_quant",
    {
        "float16": "padding unwritten, padding is zero, counts read as ends, "
        "stops at an empty group, empty groups take no row, scales packed, counts wrap, "
        "64 groups at most"
    },
)
def grouped(fault, x, group_list, *, row_block_size, col_block_size, group_list_type, out):
    y, scale = out
    if fault != "padding unwritten":
        scale[...] = fault != "padding is zero"
    ends = group_list.astype(np.int64)
    if group_list_type == 1 and fault != "counts read as ends":
        ends = ends.cumsum(dtype=group_list.dtype if fault == "counts wrap" else None)
    start = number = next_row = 0
    for end in ends.tolist()[: 64 if fault == "64 groups at most" else None]:
        if end == start and fault == "stops at an empty group":
            break
        sizes = {"row_block_size": row_block_size, "col_block_size": col_block_size}
        part = ops.dynamic_block_quant(x[..., start:end, :], **sizes, device="numpy")
        row = next_row if fault == "scales packed" else start // row_block_size + number
        next_row = row + part.scale.shape[-2]
        y[..., start:end, :], scale[..., row:next_row, :] = part
        number += end > start or fault != "empty groups take no row"
        start = end


@planted(
    "block_dequant",
    {"float8_e5m2": "infers the block size, inf saturates, nan scale gives zero"},
    limits={"scale": ["float32"]},
)
def block_dequant(fault, y, scale, *, row_block_size, col_block_size):
    if fault == "infers the block size" and y.size:
        col_block_size = -(-y.shape[-1] // scale.shape[-1])
    if fault == "nan scale gives zero":
        scale = np.where(np.isnan(scale), 0, scale)
    each = spread(spread(scale, row_block_size, y.shape[-2], -2), col_block_size, y.shape[-1])
    codes, most = f32(y), np.finfo(np.float32).max
    saturates = (np.isfinite(codes) & np.isfinite(each)) | (fault == "inf saturates")
    return np.where(saturates, (codes * each).clip(-most, most), codes * each)


def pack(codes, fault):
    low, high = codes.view(np.uint8)[..., ::2], codes.view(np.uint8)[..., 1::2]
    return high | low << 4 if fault == "nibbles swapped" else low | high << 4


def unpack(y, fault):
    halves = [y >> 4, y & 15] if fault == "nibbles swapped" else [y & 15, y >> 4]
    return np.stack(halves, -1).reshape(*y.shape[:-1], y.shape[-1] * 2).view("float4_e2m1fn")


@planted(
    "dynamic_mx_quant",
    {
        "float32": "nibbles swapped, float32 log2, ceil steps on a power of two, "
        "even is fixed at 1.75, rceil steps at the maximum, inf has a finite scale, "
        "least scale is 2^-126, zero block has scale 1",
        "bfloat16": "even excludes its threshold",
    },
    supports=lambda x, *, dst_type: "ml_dtypes lacks it" if dst_type.names else None,
)
def mx_quant(fault, x, *, dst_type, axis, block_size, scale_rule, packed):
    values, info = f32(x), ml_dtypes.finfo(dst_type)
    top, emax = np.frexp(float(info.max))
    peaks = maxima(np.abs(values), block_size, axis)
    if fault == "inf has a finite scale":
        peaks = np.minimum(peaks, np.finfo(np.float32).max)
    half, power = np.frexp(peaks)
    if fault == "float32 log2" and scale_rule == "floor":
        power = np.nan_to_num(np.floor(np.log2(peaks)), posinf=0, neginf=0).astype(int) + 1
    threshold = 0.875 if fault == "even is fixed at 1.75" else 1 - 2.0 ** -(info.nmant + 2)
    steps_up = {
        "floor": False,
        "ceil": half >= 0.5 if fault == "ceil steps on a power of two" else half > 0.5,
        "even": half > threshold if fault == "even excludes its threshold" else half >= threshold,
        "rceil": half >= top if fault == "rceil steps at the maximum" else half > top,
    }[scale_rule]
    code = np.maximum(power + steps_up - emax + 127, 0)
    code[peaks == 0] = 127 if fault == "zero block has scale 1" else 0
    code[~np.isfinite(peaks)] = 255
    scale = code.astype(np.uint8).view("float8_e8m0fnu")
    divisor = np.maximum(f32(scale), 2.0**-126 if fault == "least scale is 2^-126" else 0)
    y = codes_of(values / spread(divisor, block_size, x.shape[axis], axis), dst_type)
    return pack(y, fault) if packed else y, scale


@planted("mx_dequant", {"uint8": "nibbles swapped, code 0 is zero, code 255 is inf"})
def mx_dequant(fault, y, scale, *, axis, block_size, packed):
    codes, factors = f32(unpack(y, fault)), f32(scale)
    if fault == "code 0 is zero":
        factors[scale.view(np.uint8) == 0] = 0
    if fault == "code 255 is inf":
        factors[scale.view(np.uint8) == 255] = np.inf
    most = np.finfo(np.float32).max
    return (codes * spread(factors, block_size, codes.shape[axis], axis)).clip(-most, most)


@planted("dynamic_mx_quant_with_dual_axis", {"bfloat16": "second axis is 0, second rounds to even"})
def dual_axis(fault, x, *, round_mode):
    across = ops.dynamic_mx_quant(x, round_mode=round_mode, device="numpy")
    mode = "rint" if fault == "second rounds to even" else round_mode
    down = ops.dynamic_mx_quant(x, axis=-2, round_mode=mode, device="numpy")
    if fault == "second axis is 0":
        down = ops.dynamic_mx_quant(x, axis=0, round_mode=mode, device="numpy").y, down.scale
    return *across, *down


@planted(
    "dynamic_dual_level_mx_quant",
    {"bfloat16": "divides by 6, quotient kept in float32, inf spoils the scale, keeps subnormals"},
)
def dual_level(fault, x, *, round_mode):
    values = f32(x)
    counted = np.isfinite(values) | (np.isinf(values) & (fault == "inf spoils the scale"))
    peaks = maxima(np.where(counted, np.abs(values), 0), 512)
    outer = peaks / 6 if fault == "divides by 6" else peaks * np.float32(1 / 6)
    outer = outer if fault == "keeps subnormals" else flushed(outer)
    each = spread(outer, 512, x.shape[-1])
    quotients = np.where((each == 0) & np.isfinite(values), 0, values / each)
    if fault != "quotient kept in float32":
        quotients = narrow(quotients, x.dtype)
    y, inner = ops.dynamic_mx_quant(quotients, round_mode=round_mode, device="numpy")
    return y, outer, inner


@planted(
    "nvfp4_quant",
    {
        "float32": "given scale ignored, divides, unrounded block scale, no least block scale, "
        "inf spoils the tensor scale, no least tensor scale, nibbles swapped, one division"
    },
)
def nvfp4_quant(fault, x, tensor_scale=None, *, packed):
    if tensor_scale is None or fault == "given scale ignored":
        counted = ~np.isnan(x) if fault == "inf spoils the tensor scale" else np.isfinite(x)
        overall = np.abs(x).max(initial=0, where=counted) / np.float32(2688)
        overall = np.maximum(overall, 0 if fault == "no least tensor scale" else 2.0**-120)
    else:
        overall = f32(tensor_scale).reshape(())
    peaks = maxima(np.abs(x), 16)
    wanted = peaks / (6 * overall) if fault == "one division" else peaks / 6 / overall
    wanted = wanted.clip(0 if fault == "no least block scale" else 2.0**-6, 448)
    wanted[~np.isfinite(peaks)] = np.nan
    scale = narrow(wanted, "float8_e4m3fn")
    each = spread(wanted if fault == "unrounded block scale" else f32(scale), 16, x.shape[-1])
    quotients = x * (1 / overall / each)
    if fault == "divides" and 1e-30 < overall < 1e30:
        quotients = x / (overall * each)
    y = codes_of(quotients, "float4_e2m1fn")
    return pack(y, fault) if packed else y, scale, np.array(overall)


@planted(
    "nvfp4_dequant",
    {"float4_e2m1fn": "other order, negative zero lost"},
    limits={"tensor_scale": ["float32"]},
)
def nvfp4_dequant(fault, y, scale, tensor_scale):
    codes, each, overall = f32(y), spread(f32(scale), 16, y.shape[-1]), tensor_scale.reshape(())
    if fault == "negative zero lost":
        codes = codes + np.float32(0)
    values = codes * each * overall if fault == "other order" else codes * (overall * each)
    most = np.finfo(np.float32).max
    rescaled = (codes * each * overall.astype(np.float64)).clip(-most, most).astype(np.float32)
    return np.where(np.isfinite(codes * (overall * each)), values, rescaled)
