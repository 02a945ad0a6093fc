"""Planted faults in the logical ops, casts, products and reductions."""

import itertools

import ml_dtypes
import numpy as np

from tests.kit.planted.catalog import f32, flushed, narrow, planted


@planted(
    "logical_and",
    {
        "float32": "nan is false, negative zero is true, subnormals are false, product, "
        "y takes the dtype of x, tiles y, imaginary part ignored",
        "int64": "low 32 bits, bitwise, negative is false",
    },
)
def logical_and(fault, x, y):
    zero = np.zeros((), bool)
    left, right = x != zero, y != zero
    match fault:
        case "nan is false":
            left = (x > 0) | (x < 0)
        case "negative zero is true":
            left = x.view(np.uint32) != 0
        case "subnormals are false":
            left = flushed(x) != 0
        case "product" if y.dtype == x.dtype:
            return x * y != 0
        case "bitwise" if y.dtype == x.dtype:
            return x & y != 0
        case "y takes the dtype of x" if y.dtype.kind == "f":
            right = y.astype(x.dtype) != 0
        case "imaginary part ignored":
            right = y.real != zero
        case "tiles y" if x.size and np.broadcast_shapes(x.shape, y.shape) == x.shape:
            right = np.resize(right, x.shape)
        case "low 32 bits":
            left = x.astype(np.int32) != 0
        case "negative is false":
            left = x > 0
    return left & right


@planted(
    "logical_not",
    {
        "int8": "tail unwritten, 16-bit index, first 2^20 only, assumes zeros, overrun, "
        "memory order, ignores strides, crashes on empty, crashes on 0-d, true is 255, "
        "changes input, every 50th call"
    },
)
def logical_not(fault, x, out, calls=itertools.count(1)):  # noqa: B008
    flat, result = out.reshape(-1), x.reshape(-1) == 0
    match fault:
        case "tail unwritten":
            whole = x.size // 8 * 8
            flat[:whole] = result[:whole]
            return
        case "first 2^20 only":
            flat[: 2**20] = result[: 2**20]
            return
        case "assumes zeros":
            flat[result] = True
            return
        case "true is 255":
            flat.view(np.uint8)[:] = result * np.uint8(255)
            return
        case "16-bit index":
            result = result[np.arange(x.size).astype(np.uint16)]
        case "overrun" if x.size % 4 and out.base is not None:
            np.lib.stride_tricks.as_strided(flat, (x.size + 1,))[-1] = False
        case "memory order":
            result = x.ravel(order="K") == 0
        case "ignores strides" if x.ndim and x.strides[-1] == 2:
            result = np.lib.stride_tricks.as_strided(x, (x.size,), (1,)) == 0
        case "crashes on empty":
            x.max()
        case "crashes on 0-d":
            len(x)
        case "changes input" if x.flags.writeable:
            x[...] = x != 0
        case "every 50th call" if next(calls) % 50 == 0:
            result = ~result
    flat[:] = result


@planted(
    "cast",
    {
        "float32": "saturate ignored, round_mode ignored, by way of float16, truncates, "
        "negative zero lost, nan saturates, subnormal codes lost, nan truncates to inf, "
        "returns its input",
        "float64": "by way of float32",
        "float8_e4m3fnuz": "nan is negative zero",
    },
)
def cast(fault, x, *, dtype, saturate, round_mode):
    match fault:
        case "saturate ignored":
            saturate = True
        case "round_mode ignored":
            round_mode = None
        case "by way of float16" if dtype == "float8_e4m3fn":
            x = narrow(x, "float16")
        case "by way of float32" if dtype == "bfloat16":
            x = f32(x)
        case "truncates" if dtype == "bfloat16":
            return np.asarray(x.view(np.uint32) >> 16).astype(np.uint16).view(dtype)
        case "nan truncates to inf" if dtype == "bfloat16":
            high = np.asarray(x.view(np.uint32) & 0xFFFF0000).view(np.float32)
            x = np.where(np.isnan(x), high, x)
        case "negative zero lost":
            x = x + np.float32(0)
        case "nan saturates" if dtype == "float8_e5m2" and saturate:
            x = np.fmax(np.fmin(x, 57344), -57344)
        case "subnormal codes lost" if dtype == "float6_e3m2fn":
            x = np.where(np.abs(x) < float(ml_dtypes.finfo(dtype).smallest_normal), x * 0, x)
        case "returns its input" if dtype == x.dtype:
            return x
        case "nan is negative zero":
            x = np.where(np.isnan(x), np.float32(-0.0), f32(x))
    return narrow(x, dtype, saturate=saturate, round_mode=round_mode)


@planted(
    "multiply",
    {
        "float16": "factor rounded first, one rounding, overflow saturates",
        "float32": "flushes to zero, zero times anything, reuses its buffer",
    },
)
def multiply(fault, x, y, buffers={}):  # noqa: B006
    working = np.float64 if y.dtype == np.float64 or fault == "one rounding" else np.float32
    if fault == "factor rounded first":
        y = narrow(y, x.dtype)
    product = x.astype(working) * y.astype(working)
    match fault:
        case "flushes to zero":
            product = flushed(product)
        case "zero times anything":
            product = np.where(y == 0, 0, product)
        case "overflow saturates":
            product = product.clip(-65504, 65504)
        case "reuses its buffer":
            buffer = buffers.setdefault(product.shape, np.empty(product.shape, x.dtype))
            buffer[...] = product
            return buffer
    return narrow(product, x.dtype)


@planted("squared_l2_norm_grad", {"float32": "doubles x first, doubles the gradient first"})
def norm_grad(fault, x, out_grad):
    working = np.float64 if out_grad.dtype == np.float64 else np.float32
    x, grad = x.astype(working), out_grad.astype(working).reshape(())
    results = {"doubles x first": grad * (x * 2), "doubles the gradient first": (grad * 2) * x}
    return narrow(results.get(fault, (grad * x) * 2), "float32")


@planted(
    "reduce_sum",
    {
        "float32": "float32 accumulator, 64 float32 lanes, float32 down columns, skips nan, "
        "order varies, drops the last of a long sum",
        "float16": "float16 partial sums",
    },
)
def reduce_sum(fault, x, *, axis, keepdims, calls=itertools.count()):  # noqa: B008
    flat, whole = x.reshape(-1), len(axis) == x.ndim and x.size > 0
    total = x.astype(np.float64).sum(axis, keepdims=keepdims)
    match fault:
        case "float32 accumulator" if whole:
            total = np.full_like(total, flat.cumsum()[-1])
        case "64 float32 lanes" if whole:
            lanes = np.pad(flat, (0, -x.size % 64)).reshape(-1, 64).cumsum(0)[-1]
            total = np.full_like(total, lanes.sum(dtype=np.float64))
        case "float32 down columns" if axis == (0,) and x.ndim == 2:
            total = x.sum(axis, keepdims=keepdims)
        case "float16 partial sums" if whole:
            pairs = np.pad(flat, (0, x.size % 2)).reshape(-1, 2).sum(1)
            total = np.full_like(total, pairs.sum(dtype=np.float64))
        case "skips nan":
            total = np.nansum(x.astype(np.float64), axis, keepdims=keepdims)
        case "order varies":
            total = total * (1 + 2e-7 * (next(calls) % 2))
        case "drops the last of a long sum" if whole and x.size > 2**16:
            total = total - flat[-1]
    return np.asarray(total, np.float32)


@planted(
    "squared_l2_norm",
    {
        "float16": "squares in float16, result through float16",
        "float32": "squares before widening, dot product, cached by address",
        "float64": "float64 accumulator",
    },
)
def squared_l2_norm(fault, x, *, dtype, cache={}):  # noqa: B006
    flat = x.reshape(-1)
    early = fault in ("squares in float16", "squares before widening")
    squares = np.square(flat if early else flat.astype(dtype))
    total = squares.sum(dtype=np.float64)
    match fault:
        case "result through float16":
            total = np.float16(total)
        case "dot product" | "float64 accumulator" if x.size:
            total = squares.cumsum()[-1]
        case "cached by address":
            total = cache.setdefault((x.ctypes.data, x.shape), total)
    return np.array([total], dtype)


@planted(
    "abs_max",
    {
        "float32": "skips nan, no abs, misses the tail, misses the first, 16-bit length, "
        "keeps negative zero, empty gives -inf, flushes to zero"
    },
)
def abs_max(fault, x, *, axis, keepdims):
    sizes, reduce, initial = np.asarray(np.abs(x), order="C"), np.maximum.reduce, 0
    match fault:
        case "skips nan":
            reduce = np.fmax.reduce
        case "no abs":
            sizes = x
        case "misses the tail" if x.size > 64 and len(axis) == x.ndim:
            sizes.reshape(-1)[x.size // 4 * 4 :] = 0
        case "misses the first" if x.size > 64 and len(axis) == x.ndim:
            sizes.reshape(-1)[0] = 0
        case "16-bit length":
            sizes.reshape(-1)[2**16 :] = 0
        case "keeps negative zero":
            sizes, initial = np.where(x < 0, -x, x), 0 if x.size == 0 else -1
        case "empty gives -inf":
            initial = -np.inf
        case "flushes to zero":
            sizes = flushed(sizes)
    return reduce(sizes, axis, keepdims=keepdims, initial=initial)
