"""Converts float32 or float64 to integer codes."""

from ....ops.formats import INTEGER_FORMATS
from ....registry import DType
from ..codegen.control import WIDE, Attempt
from ..codegen.packing import NO_INT16, round_to_int16, saturate_to_bytes
from ..codegen.values import I8, I32, Number, Value, any_lane, intrinsic, maximum, minimum, pairwise
from .stored import storage_kind


def round_even(values: Value) -> Value:
    return intrinsic("rint", values)


def encode_integers(values: Value, dtype: DType, low: Number, high: Number) -> Value:
    """Round values that aren't NaN to even, within whole bounds of at most 2^24."""
    spec = INTEGER_FORMATS[dtype]
    whole = round_even(minimum(maximum(values, low), high)).to(I32)
    if spec.bits > 8:
        return whole.to(storage_kind(dtype), signed=True)
    return saturate_to_bytes(whole, signed=spec.min < 0) & ((1 << spec.bits) - 1)


def attempt_small_integers(
    values: Value,
    dtype: DType,
    zero_point: Value | None = None,
    bounds: tuple[Value, Value] | None = None,
) -> Attempt:
    """`clamp(round(values) + zero_point)` in 8 bits or fewer, unless a value is NaN or huge.

    The zero point has lanes of 16 bits. The bounds are floats, by default those of the dtype.
    """
    spec, steps = INTEGER_FORMATS[dtype], round_to_int16(values)
    holds = ~any_lane(
        pairwise(minimum, steps.unordered.split(min(steps.lanes, WIDE // 2))).equals(NO_INT16)
    )
    if zero_point is not None:
        steps = intrinsic("sadd.sat", steps, zero_point)
    codes = saturate_to_bytes(steps, signed=spec.min < 0)
    least, greatest = ("smin", "smax") if spec.min < 0 else ("umin", "umax")
    lowest, highest = [x.to(I32).to(I8) for x in bounds] if bounds else (spec.min, spec.max)
    codes = intrinsic(least, intrinsic(greatest, codes, lowest), highest)
    return Attempt(codes & ((1 << spec.bits) - 1), holds)
