"""The recipe that every dequantizer shares, in which finite operands give a finite result."""

from dataclasses import dataclass

from ....ops.formats import FLOAT16, FLOAT64, largest, working_dtype
from ..codegen.control import either
from ..codegen.values import (
    F64,
    Value,
    all_within,
    clamp,
    is_finite,
    where,
)
from ..formats.decode import clamp_finite, decode
from ..formats.encode import Encoding, encode
from ..formats.stored import working_kind
from ..loops import Blocks, Elements, Recipe

_HEADROOM = 2.0**64


@dataclass(frozen=True)
class Dequantize(Recipe):
    """`((x - zero_point) * (tensor_scale * scale)) / divisor`, with whichever of them are given."""

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        kind = working_kind(blocks.dtypes["scale"])
        names = [name for name in ("scale", "zero_point", "tensor_scale") if name in blocks.dtypes]
        factors = {name: decode(blocks.read(name), kind) for name in names}
        if "tensor_scale" in factors:
            factors["step"] = factors["tensor_scale"] * factors["scale"]
        return factors

    def result(self, elements: Elements) -> Value:
        factors, dtype = elements.factors, elements.dtypes["out"]
        step = factors.get("step", factors["scale"])
        x = decode(elements.sources[0], step.kind)
        values = _formula(x, factors.get("zero_point"), step, elements)
        limit = min(largest(dtype), largest(working_dtype(elements.dtypes["scale"])))
        in_range = _in_range(values, step, limit, elements)
        # A narrow code's NaN has no low bits that could upset the rounding to bfloat16.
        return either(
            in_range,
            lambda: encode(values, Encoding(dtype), has_nans=dtype == FLOAT16),
            lambda: encode(_brought_into_range(values, x, elements), Encoding(dtype)),
        )


def _in_range(values: Value, step: Value, limit: float, elements: Elements) -> Value:
    """Whether no finite code went past the limit. For narrow codes, the step mostly tells."""
    dtypes = [elements.sources[0].dtype]
    dtypes += [elements.dtypes["zero_point"]] if "zero_point" in elements.dtypes else []
    if any(dtype.itemsize > 1 for dtype in dtypes):
        return all_within(values, limit)
    safe = all_within(step, 0.99 * limit / sum(largest(dtype) + 1 for dtype in dtypes))
    return either(safe, lambda: safe, lambda: all_within(values, limit))


def _formula(x: Value, zero_point: Value | None, step: Value, elements: Elements) -> Value:
    values = (x if zero_point is None else x - zero_point) * step
    divisor = elements.constants.get("divisor")
    return values if divisor is None else values / divisor.to(values.kind)


def _brought_into_range(values: Value, x: Value, elements: Elements) -> Value:
    """Where a step overflowed, take the formula again in float64 and with room to spare."""
    wide = {name: factor.to(F64) for name, factor in elements.factors.items()}
    step = wide["tensor_scale"] * wide["scale"] if "tensor_scale" in wide else wide["scale"]
    zero_point = wide["zero_point"] * (1 / _HEADROOM) if "zero_point" in wide else None
    rescaled = _formula(x.to(F64) * (1 / _HEADROOM), zero_point, step, elements) * _HEADROOM
    overflowed = ~is_finite(values) & is_finite(x) & is_finite(elements.factors["scale"])
    finite = clamp(rescaled, -largest(FLOAT64), largest(FLOAT64))
    return clamp_finite(where(overflowed, finite, values.to(F64)), largest(elements.dtypes["out"]))
