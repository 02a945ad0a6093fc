"""Linear quantization in Paddle's convention. Of the range, only qmin and qmax enter a formula."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .... import ops
from ....ops.formats import (
    FLOATS,
    FP8_GRIDS,
    INTEGER_FORMATS,
    LINEAR_CODES,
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
from .elementwise import copy
from .grids import per_block_if_given, with_given_scales
from .reductions import reduction


@dataclass(frozen=True)
class QuantizeLinear(Recipe):
    round_type: int
    grid: DType | None

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        kind = working_kind(blocks.dtypes["x"])
        scale = abs(decode(blocks.read("scale"), kind))
        inverse = 1 / where(scale <= 1e-30, scale + 1e-6, scale)
        factors = {"multiplier": blocks.constants["qmax"].to(kind) * inverse}
        if self.round_type == 1:
            factors["scale"] = scale
        if "zero_point" in blocks.dtypes:
            factors["zero_point"] = decode(blocks.read("zero_point"), kind)
        return factors

    def result(self, elements: Elements) -> Value:
        factors, encoding = elements.factors, Encoding(elements.dtypes["out"])
        multiplier = factors["multiplier"]
        x = decode(elements.sources[0], multiplier.kind)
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
            codes = multiplier * x  # converting it will round it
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
    """From each channel's `peak`, its last `accum` and the new state to its scale."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        dtype = blocks.dtypes["scale"]
        kind = working_kind(dtype)
        peak = decode(blocks.read("peak"), kind)
        accum = where(
            is_finite(peak), minimum(_decayed(blocks, "accum", kind) + peak, largest(dtype)), peak
        )
        blocks.write("scale", (accum / decode(blocks.read("new_state"), kind)).bits)
        blocks.write("new_accum", accum.bits)
        return {}


@dataclass(frozen=True)
class CountStep(Recipe):
    def factors(self, blocks: Blocks) -> dict[str, Value]:
        kind = working_kind(blocks.dtypes["new_state"])
        blocks.write("new_state", (_decayed(blocks, "state", kind) + 1).bits)
        return {}


def _decayed(blocks: Blocks, name: str, kind: Kind) -> Value:
    if name not in blocks.dtypes:
        return constant(0, kind)
    return blocks.constants["rate"].to(kind) * decode(blocks.read(name), kind)


def _observe(x: Layout) -> Run:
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
        return _observe(x)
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
        return _observe(x)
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
