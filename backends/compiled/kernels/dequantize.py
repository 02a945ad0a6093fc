"""The recipe that every dequantizer shares, in which finite operands give a finite result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from ....ops.formats import (
    BFLOAT16,
    E8M0,
    FLOAT64,
    HEADROOM,
    SMALL_INTEGERS,
    largest,
    working_dtype,
)
from ....registry import DType
from ..codegen.control import Attempt
from ..codegen.values import F32, F64, Value, all_within, clamp, is_finite, where
from ..formats.decode import all_finite, clamp_finite, decode, decode_finite
from ..formats.division import LARGEST_COUNT, divide, divide_by_count, suits_any_quotient
from ..formats.encode import Encoding, encode, moderate_to_bfloat16
from ..formats.stored import working_kind
from ..loops import Blocks, Elements, Recipe

# With a step in this range and any divisor, every code of one byte gives zero or a normal number
# that is far from overflow. The quick division and the quick rounding to bfloat16 need that.
_LEAST_STEP, _GREATEST_STEP = 2.0**-66, 2.0**90


@dataclass(frozen=True)
class Dequantize(Recipe):
    """`((x - zero_point) * (tensor_scale * scale)) / divisor`, with whichever of them are given."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        kind = working_kind(blocks.dtypes["scale"])
        names = [name for name in ("scale", "zero_point", "tensor_scale") if name in blocks.dtypes]
        factors = {name: decode(blocks.read(name), kind) for name in names}
        if "tensor_scale" in factors:
            factors["step"] = factors["tensor_scale"] * factors["scale"]
        code_bound, divisor = _code_bound(blocks.dtypes), blocks.constants.get("divisor")
        if code_bound:
            step = abs(_step(factors))
            greatest = min(0.99 * _limit(blocks.dtypes) / code_bound, _GREATEST_STEP)
            blocks.allow_shortcut((step <= greatest) & ((step >= _LEAST_STEP) | step.equals(0)))
        if divisor is not None:
            blocks.allow_shortcut(
                divisor <= LARGEST_COUNT if code_bound else suits_any_quotient(divisor)
            )
        return factors

    def result(self, elements: Elements) -> Value:
        careful = partial(_carefully, elements)
        if _code_bound(elements.dtypes):
            return elements.shortcut(partial(_from_narrow_codes, elements), careful)
        if "divisor" in elements.constants and elements.factors["scale"].kind == F32:
            return elements.shortcut(partial(_with_quick_division, elements), careful)
        return careful()


def _carefully(elements: Elements) -> Value:
    """The path that is right for any codes and scales."""
    x = decode(elements.sources[0], elements.factors["scale"].kind)
    values = _quotient(_product(x, elements.factors), elements)
    encoding = Encoding(elements.dtypes["out"])
    return _if_in_range(values, elements).or_else(
        lambda: encode(_brought_into_range(values, x, elements), encoding)
    )


def _with_quick_division(elements: Elements) -> Attempt:
    divisor = elements.constants["divisor"].to(F32)
    product = _product(decode(elements.sources[0]), elements.factors)
    return _if_in_range(divide(product, divisor, 1 / divisor), elements)


def _if_in_range(values: Value, elements: Elements) -> Attempt:
    bits = encode(values, Encoding(elements.dtypes["out"]), has_nans=False)
    return Attempt(bits, all_within(values, _limit(elements.dtypes)))


def _from_narrow_codes(elements: Elements) -> Attempt:
    """The quick path for codes of one byte. With an ordinary step, no finite one can overflow."""
    factors, dtypes, (codes,) = elements.factors, elements.dtypes, elements.sources
    x, unit = decode_finite(codes)
    # Multiplying the step by `unit`, rather than each code, takes one product for a whole block.
    in_units = {"scale": _step(factors) * unit}
    if "zero_point" in factors:
        in_units["zero_point"] = factors["zero_point"] * (1 / unit)
    values = _product(x, in_units)
    if "divisor" in elements.constants:
        values = divide_by_count(values, elements.constants["divisor"])
    if dtypes["out"] == BFLOAT16:
        bits = moderate_to_bfloat16(values, is_exact=dtypes["scale"] == E8M0)
    else:
        bits = encode(values, Encoding(dtypes["out"]), has_nans=False)
    return Attempt(bits, all_finite(codes))


def _limit(dtypes: Mapping[str, DType]) -> float:
    """The largest magnitude that both the arithmetic and the output can hold."""
    return min(largest(dtypes["out"]), largest(working_dtype(dtypes["scale"])))


def _code_bound(dtypes: Mapping[str, DType]) -> float | None:
    """A bound on `|x - zero_point|` if both have one byte, so that only the step needs a check."""
    zero_point = dtypes.get("zero_point")
    if dtypes["x"].itemsize > 1 or dtypes["scale"] == FLOAT64:
        return None
    if zero_point is None:
        return largest(dtypes["x"]) + 1
    return largest(dtypes["x"]) + largest(zero_point) + 2 if zero_point in SMALL_INTEGERS else None


def _step(factors: Mapping[str, Value]) -> Value:
    return factors.get("step", factors["scale"])


def _product(x: Value, factors: Mapping[str, Value]) -> Value:
    return (x - factors["zero_point"] if "zero_point" in factors else x) * _step(factors)


def _quotient(values: Value, elements: Elements) -> Value:
    divisor = elements.constants.get("divisor")
    return values if divisor is None else values / divisor.to(values.kind)


def _brought_into_range(values: Value, x: Value, elements: Elements) -> Value:
    """Where a step overflowed, redo the formula in float64 on smaller operands, and saturate."""
    wide = {name: factor.to(F64) for name, factor in elements.factors.items()}
    if "tensor_scale" in wide:
        wide["step"] = wide["tensor_scale"] * wide["scale"]
    if "zero_point" in wide:
        wide["zero_point"] *= 1 / HEADROOM
    rescaled = _quotient(_product(x.to(F64) * (1 / HEADROOM), wide), elements) * HEADROOM
    overflowed = ~is_finite(values) & is_finite(x) & is_finite(elements.factors["scale"])
    finite = clamp(rescaled, -largest(FLOAT64), largest(FLOAT64))
    return clamp_finite(where(overflowed, finite, values.to(F64)), largest(elements.dtypes["out"]))
