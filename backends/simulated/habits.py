"""Gives a built-in kernel the habits of arithmetic that a chip's profile declares."""

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from ... import ops
from ...ops.elementwise import ROWS
from ...ops.formats import bits_dtype, working_dtype
from ...registry import Array, DType, Layout, Numerics, get_op
from ...registry.call.habits import flushed, is_ieee_float
from ...registry.core.strides import extent
from ...registry.op.inference import Call
from ...registry.op.names import BUILT_IN_PREFIX
from .moving_ops import MOVING_OPS

# It takes the inputs and then the outputs.
Run = Callable[..., object]

# A matrix unit adds this many products at once, and then rounds into its accumulator.
_PRODUCTS_AT_ONCE = 16


def approximates(full_name: str) -> bool:
    """Whether a whole chip's `ulps` apply to the op, as they do to `exp` and not to `add`."""
    name = full_name.removeprefix(BUILT_IN_PREFIX)
    return name != full_name and (name == "gelu" or (name in ROWS and bool(ROWS[name].ulps)))


def with_habits(call: Call, run: Run, numerics: Numerics) -> Run:
    """A kernel that works in place or only moves values stays as it is."""
    if call.schema.in_place or call.schema.full_name in MOVING_OPS:
        return run
    op, count = get_op(call.schema.full_name), len(call.inputs)
    if numerics.accumulator is not None and op in _SUMS and is_ieee_float(call.dtype):
        run = _summing(call, _SUMS[op], numerics.accumulator)
    elif numerics.ulps:
        run = _approximating(call, int(numerics.ulps))

    @np.errstate(all="ignore")
    def run_flushing(*arrays: Array) -> None:
        try:
            run(*map(_flushed_alike, arrays[:count]), *arrays[count:])
        except ValueError:  # The op refuses a zero in place of a tiny scale.
            run(*arrays)
        for out in arrays[count:]:
            out[...] = flushed(out)

    return run_flushing if numerics.flushes_subnormals else run


def _flushed_alike(x: Array) -> Array:
    """The kernel was prepared for these strides, so the flushed copy must have them too."""
    if (values := flushed(x)) is x or x.size == 0:
        return x
    low, high = extent(Layout(x.shape, x.dtype, x.strides))
    copy: Array = np.ndarray(x.shape, x.dtype, np.empty(high - low, np.uint8), -low, x.strides)
    copy[...] = values
    return copy


def _approximating(call: Call, ulps: int) -> Run:
    op, count = get_op(call.schema.full_name), len(call.inputs)

    def run(*arrays: Array) -> None:
        results = op(*call.spread(arrays[:count]), **call.attrs, device="numpy")
        for result, out in zip(call.unpack(results), arrays[count:], strict=True):
            out[...] = _nudged(result, ulps) if is_ieee_float(result.dtype) else result

    return run


@np.errstate(all="ignore")
def _nudged(x: Array, ulps: int) -> Array:
    """Each normal number moved by up to `ulps` steps. The same number always moves alike."""
    bits = x.view(bits_dtype(x.dtype))
    hashed = (bits.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33)
    most = min(ulps, 1 << ml_dtypes.finfo(x.dtype).nmant)
    steps = hashed.astype(np.int64) % (2 * most + 1) - most
    moved = np.asarray(bits + steps.astype(bits.dtype)).view(x.dtype)
    least = ml_dtypes.finfo(x.dtype).smallest_normal
    is_normal = [np.isfinite(each) & (np.abs(each) >= least) for each in (x, moved)]
    return np.where(is_normal[0] & is_normal[1], moved, x)


def _summing(call: Call, formula: Callable[..., Array], accumulator: DType) -> Run:
    @np.errstate(all="ignore")
    def run(*arrays: Array) -> None:
        *inputs, out = arrays
        wide = [x.astype(working_dtype(x.dtype)) for x in inputs]
        total = formula(accumulator, *call.spread(wide), **call.attrs)
        out[...] = total.astype(np.float64).reshape(out.shape)

    return run


def _sum(accumulator: DType, x: Array, *, axis: tuple[int, ...], **_: Any) -> Array:
    """One term after another."""
    terms = np.moveaxis(x, axis, range(-len(axis), 0))
    kept = terms.shape[: x.ndim - len(axis)]
    rows = terms.reshape(*kept, math.prod(terms.shape[len(kept) :])).astype(accumulator)
    if rows.size == 0:
        return np.zeros(kept, accumulator)
    return np.asarray(np.cumsum(rows, axis=-1, dtype=accumulator)[..., -1])


def _squares(accumulator: DType, x: Array, *, dtype: DType) -> Array:
    return _sum(
        accumulator, np.square(x, dtype=np.promote_types(x.dtype, dtype)).reshape(-1), axis=(0,)
    )


def _matmul(
    accumulator: DType, x: Array, y: Array, *, transpose_x: bool, transpose_y: bool
) -> Array:
    x = x[None] if x.ndim == 1 else x.mT if transpose_x else x
    y = y[:, None] if y.ndim == 1 else y.mT if transpose_y else y
    total = (x[..., :0] @ y[..., :0, :]).astype(accumulator)
    for start in range(0, x.shape[-1], _PRODUCTS_AT_ONCE):
        part = slice(start, start + _PRODUCTS_AT_ONCE)
        total = (total.astype(x.dtype) + x[..., part] @ y[..., part, :]).astype(accumulator)
    return np.asarray(total)


def _linear(accumulator: DType, x: Array, weight: Array, bias: Array | None) -> Array:
    total = _matmul(accumulator, x, weight, transpose_x=False, transpose_y=True)
    return total if bias is None else (total.astype(x.dtype) + bias).astype(accumulator)


_SUMS: dict[Any, Callable[..., Array]] = {
    ops.reduce_sum: _sum,
    ops.squared_l2_norm: _squares,
    ops.matmul: _matmul,
    ops.linear: _linear,
}
