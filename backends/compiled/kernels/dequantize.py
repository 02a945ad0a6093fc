"""The recipe that every dequantizer shares, in which finite operands give a finite result."""

from collections.abc import Mapping
from dataclasses import dataclass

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
from ..codegen.control import Attempt, either
from ..codegen.values import F64, Value, all_within, clamp, is_finite, where
from ..formats.decode import all_finite, clamp_finite, decode, decode_finite
from ..formats.division import LARGEST_COUNT, divide_by_count
from ..formats.encode import Encoding, encode, moderate_to_bfloat16
from ..formats.stored import working_kind
from ..loops import Blocks, Elements, Recipe

# Between these steps, every code of one byte gives zero or a moderate number, whatever the divisor.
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
        if reach := _reach(blocks.dtypes):
            step = abs(factors.get("step", factors["scale"]))
            greatest = min(0.99 * _limit(blocks.dtypes) / reach, _GREATEST_STEP)
            blocks.allow_shortcut((step <= greatest) & ((step >= _LEAST_STEP) | step.equals(0)))
            if "divisor" in blocks.constants:
                blocks.allow_shortcut(blocks.constants["divisor"] <= LARGEST_COUNT)
        return factors

    def result(self, elements: Elements) -> Value:
        factors, dtypes, (codes,) = elements.factors, elements.dtypes, elements.sources
        step, zero_point = factors.get("step", factors["scale"]), factors.get("zero_point")
        encoding, limit = Encoding(dtypes["out"]), _limit(dtypes)

        def checked() -> Value:
            x = decode(codes, step.kind)
            values = _quotient(_product(x, zero_point, step), elements)
            return either(
                all_within(values, limit),
                lambda: encode(values, encoding, has_nans=False),
                lambda: encode(_brought_into_range(x, elements), encoding),
            )

        def unchecked() -> Attempt:
            x, unit = decode_finite(codes)
            offset = None if zero_point is None else zero_point * (1 / unit)
            values = _product(x, offset, step * unit)
            if "divisor" in elements.constants:
                values = divide_by_count(values, elements.constants["divisor"])
            if encoding.dtype == BFLOAT16:
                bits = moderate_to_bfloat16(values, is_exact=dtypes["scale"] == E8M0)
            else:
                bits = encode(values, encoding, has_nans=False)
            return Attempt(bits, all_finite(codes))

        return elements.shortcut(unchecked, checked) if _reach(dtypes) else checked()


def _limit(dtypes: Mapping[str, DType]) -> float:
    return min(largest(dtypes["out"]), largest(working_dtype(dtypes["scale"])))


def _reach(dtypes: Mapping[str, DType]) -> float | None:
    """A bound on `x - zero_point`, if those are narrow enough for the step to tell all."""
    zero_point = dtypes.get("zero_point")
    if dtypes["x"].itemsize > 1 or dtypes["scale"] == FLOAT64:
        return None
    if zero_point is None:
        return largest(dtypes["x"]) + 1
    return largest(dtypes["x"]) + largest(zero_point) + 2 if zero_point in SMALL_INTEGERS else None


def _product(x: Value, zero_point: Value | None, step: Value) -> Value:
    return (x if zero_point is None else x - zero_point) * step


def _quotient(values: Value, elements: Elements) -> Value:
    divisor = elements.constants.get("divisor")
    return values if divisor is None else values / divisor.to(values.kind)


def _brought_into_range(x: Value, elements: Elements) -> Value:
    """Where a step overflowed, take the formula again in float64 and with room to spare."""
    factors = elements.factors
    step = factors.get("step", factors["scale"])
    values = _quotient(_product(x, factors.get("zero_point"), step), elements)
    wide = {name: factor.to(F64) for name, factor in factors.items()}
    step = wide["tensor_scale"] * wide["scale"] if "tensor_scale" in wide else wide["scale"]
    zero_point = wide["zero_point"] * (1 / HEADROOM) if "zero_point" in wide else None
    reduced = _product(x.to(F64) * (1 / HEADROOM), zero_point, step)
    rescaled = _quotient(reduced, elements) * HEADROOM
    overflowed = ~is_finite(values) & is_finite(x) & is_finite(elements.factors["scale"])
    finite = clamp(rescaled, -largest(FLOAT64), largest(FLOAT64))
    return clamp_finite(where(overflowed, finite, values.to(F64)), largest(elements.dtypes["out"]))
