"""Linear quantization in Paddle's convention.

The kernels ignore `bit_length`, because `qmin` and `qmax` already express it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .... import ops
from ....ops.formats import (
    FLOATS,
    FP8_GRIDS,
    INTEGER_FORMATS,
    LINEAR_CODES,
    LINEAR_TINY_SCALE,
    LINEAR_ZERO_SCALE,
    SCALE_SHIFT,
    SMALL_INTEGERS,
    largest,
)
from ....ops.linear_quant import Trained
from ....registry import Array, DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.packing import saturate_to_int16
from ..codegen.values import (
    F32,
    I32,
    Kind,
    Value,
    clamp,
    constant,
    intrinsic,
    is_finite,
    maximum,
    minimum,
    where,
)
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, round_to_format, zero_nans
from ..formats.integers import attempt_small_integers, encode_integers, round_even
from ..formats.stored import working_kind
from ..loops import ONE_BLOCK, Blocks, Elements, Grid, Peak, Recipe, block_result, tiled
from .dequantize import Dequantize
from .grids import per_block_if_given, with_given_scales
from .movement import copy
from .quantize import given_scale, shifted_input
from .reductions import reduction


@dataclass(frozen=True)
class QuantizeLinear(Recipe):
    """Round to whole numbers, or to the values of the FP8 format `grid` if there is one."""

    round_type: int
    grid: DType | None

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        given = given_scale(blocks)
        scale, kind = given["scale"], given["scale"].kind
        is_tiny = (scale > 0) & (scale <= LINEAR_TINY_SCALE)
        shift = where(is_tiny, SCALE_SHIFT, given.get("shift", constant(1, kind)))
        scale = where(is_tiny, scale * SCALE_SHIFT, scale)
        blocks.allow_shortcut(~is_tiny)
        inverse = 1 / where(scale.equals(0), LINEAR_ZERO_SCALE, scale)
        factors = {"multiplier": blocks.constants["qmax"].to(kind) * inverse, "shift": shift}
        if self.round_type == 1:
            factors["scale"] = scale
        if "zero_point" in blocks.dtypes:
            factors["zero_point"] = decode(blocks.read("zero_point"), kind)
        return factors

    def result(self, elements: Elements) -> Value:
        factors, encoding = elements.factors, Encoding(elements.dtypes["out"])
        multiplier = factors["multiplier"]
        x = shifted_input(elements)
        if self.grid is not None:
            codes = multiplier * x
            is_stored_as_grid = self.grid == encoding.dtype
            return encode(
                codes if is_stored_as_grid else round_to_format(codes, self.grid), encoding
            )
        to_integers = encoding.dtype in INTEGER_FORMATS
        if self.round_type == 1:
            codes = intrinsic("round", multiplier * clamp(x, -factors["scale"], factors["scale"]))
        elif to_integers and "zero_point" not in factors:
            codes = multiplier * x  # The conversion to an integer rounds it.
        else:
            codes = round_even(multiplier * x)
        zero_point = factors.get("zero_point")
        qmin, qmax = (elements.constants[name].to(x.kind) for name in ("qmin", "qmax"))

        def careful() -> Value:
            steps = zero_nans(codes) if to_integers else codes
            steps = steps if zero_point is None else steps + zero_point
            if to_integers:
                return encode_integers(steps, encoding.dtype, qmin, qmax)
            return encode(clamp(steps, qmin, qmax), encoding)

        dtypes = (encoding.dtype, elements.dtypes.get("zero_point", encoding.dtype))
        if x.kind != F32 or any(dtype not in SMALL_INTEGERS for dtype in dtypes):
            return careful()
        offset = None if zero_point is None else saturate_to_int16(zero_point.to(I32))
        return elements.shortcut(
            lambda: attempt_small_integers(codes, encoding.dtype, offset, (qmin, qmax)), careful
        )


@dataclass(frozen=True)
class MovingAverage(Recipe):
    """Compute each channel's scale and new accum from its `peak`, `accum` and `new_state`."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        dtype = blocks.dtypes["scale"]
        kind, most = working_kind(dtype), largest(dtype)
        peak, accum, state = (_read(blocks, name, kind) for name in ("peak", "accum", "new_state"))
        decayed = blocks.constants["rate"].to(kind) * accum
        total = decayed + peak
        average = where(is_finite(total), total / state, (decayed / 2 + peak / 2) / state * 2)
        # A saturated accum is less than the true sum. Such a step must still not clip its input.
        average = maximum(average, where(accum.repeat(peak.lanes).equals(most), peak, 0))
        blocks.write("scale", where(is_finite(peak), minimum(average, most), peak).bits)
        blocks.write("new_accum", where(is_finite(peak), minimum(total, most), peak).bits)
        return {}


@dataclass(frozen=True)
class CountStep(Recipe):
    """Compute the new state, which is the decayed count of the steps so far."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        kind = working_kind(blocks.dtypes["new_state"])
        decayed = blocks.constants["rate"].to(kind) * _read(blocks, "state", kind)
        blocks.write("new_state", (decayed + 1).bits)
        return {}


def _read(blocks: Blocks, name: str, kind: Kind) -> Value:
    """The values of an operand, or 0 if it is absent."""
    return decode(blocks.read(name), kind) if name in blocks.dtypes else constant(0, kind)


def _copy_input(x: Layout) -> Run:
    """The kernel for `only_observer`, which copies its first array to its last."""
    run = copy(x)
    return lambda x, *others: run(x, others[-1])


@kernel(ops.quantize_linear, FLOATS)
def quantize_linear(
    x: Layout,
    scale: Layout,
    zero_point: Layout | None,
    *,
    quant_axis: int | None,
    bit_length: int | None,
    qmin: int,
    qmax: int,
    round_type: int,
    only_observer: bool,
    dtype: DType | None,
    out: Spec,
) -> Run:
    if only_observer:
        return _copy_input(x)
    recipe = QuantizeLinear(round_type, FP8_GRIDS.get(qmax))
    scales = {"scale": scale, "zero_point": zero_point}
    return with_given_scales(recipe, x, scales, out, quant_axis, qmin=qmin, qmax=qmax)


@kernel(ops.dequantize_linear, LINEAR_CODES)
def dequantize_linear(
    x: Layout,
    scale: Layout,
    zero_point: Layout | None,
    *,
    quant_axis: int | None,
    bit_length: int | None,
    qmin: int,
    qmax: int,
    only_observer: bool,
    dtype: DType | None,
    out: Spec,
) -> Run:
    if only_observer:
        return _copy_input(x)
    scales = {"scale": scale, "zero_point": zero_point}
    return with_given_scales(Dequantize(), x, scales, out, quant_axis, divisor=qmax)


@kernel(ops.quantize_linear_train, FLOATS)
def quantize_linear_train(
    x: Layout,
    accum: Layout | None,
    state: Layout | None,
    *,
    quant_axis: int | None,
    moving_rate: float,
    out: Trained,
    **encoding: Any,
) -> Run:
    channels = out.scale.size
    scale, new_state = Layout((channels,), out.scale.dtype), Layout((1,), out.state.dtype)
    other_axes = tuple(axis for axis in range(x.ndim) if axis != quant_axis)
    find_peaks = reduction(Peak(), x, other_axes, x.dtype)
    counted = [*per_block_if_given(state=state), block_result("new_state", new_state)]
    count = tiled(CountStep(), ONE_BLOCK, counted, rate=moving_rate)
    averaged = [
        *per_block_if_given(accum=accum, peak=Layout((channels,), x.dtype), new_state=new_state),
        block_result("scale", scale),
        block_result("new_accum", scale),
    ]
    average = tiled(MovingAverage(), Grid(1, 1, channels, 1, 1), averaged, rate=moving_rate)
    quantize = quantize_linear(x, scale, None, quant_axis=quant_axis, out=out.y, **encoding)
    accums = 0 if accum is None else 1

    def run(values: Array, *others: Array) -> None:
        *statistics, y, scale, new_accum, new_state = others
        peaks = np.empty(channels, x.dtype)
        find_peaks(values, peaks)
        count(*statistics[accums:], new_state)
        average(*statistics[:accums], peaks, new_state, scale, new_accum)
        quantize(values, scale, y)

    return run
