"""Cases for `cast`, `multiply` and the norm's gradient."""

from typing import Any

import numpy as np

from ...registry import Array, DType, as_dtype, register_samples
from ..formats import CAST_TARGETS, FLOAT8S, FLOAT32, FLOAT_FORMATS, FLOATS, HIFLOAT8, bits_dtype
from ..layout import Shape
from ..reductions.norms import squared_l2_norm_grad
from ..sampling.grids import grid_of
from ..sampling.scales import SCALE_KINDS, one_element, scale_values
from ..sampling.shapes import BROADCASTS, LARGE_BROADCASTS
from ..sampling.values import VALUE_KINDS, Rng, convert, finite, mix, sample_values, specials
from . import cast, multiply

_CONVERSIONS = (
    *({"dtype": target} for target in CAST_TARGETS),
    *({"dtype": target, "saturate": False} for target in (*FLOAT8S, HIFLOAT8)),
    {"dtype": HIFLOAT8, "round_mode": "hybrid"},
    {"dtype": HIFLOAT8, "round_mode": "hybrid", "saturate": False},
)
_FACTOR_KINDS = (*SCALE_KINDS, "inf", "nan")


@register_samples(cast, settings={"conversion": _CONVERSIONS}, values={"kind": ("mixed", "finite")})
def _around_ties(source: DType, rng: Rng, shape: Shape, kind: str, dtype: Any) -> list[Array]:
    others = sample_values(rng, source, (1100,), kind)
    if source.itemsize == 1:
        return [mix(rng, shape, others)]
    # Rounding by way of a third format turns the neighbours of a tie into the tie.
    points = convert(grid_of(as_dtype(dtype)).points, source).view(bits_dtype(source))
    beside = finite(np.concatenate([points - 1, points, points + 1]).view(source))
    edges = specials(source)
    return [mix(rng, shape, beside, others[:700], edges if kind == "mixed" else finite(edges))]


def _factor(rng: Rng, dtype: DType, kind: str) -> Array:
    shape, sign = one_element(rng), rng.choice([-1, 1])
    if kind in ("inf", "nan"):
        return np.full(shape, sign * float(kind)).astype(dtype)
    return convert(sign * scale_values(rng, dtype, shape, kind).astype(np.float64), dtype)


@register_samples(multiply, values={"kind": VALUE_KINDS}, shapes=BROADCASTS, large=LARGE_BROADCASTS)
def _two_tensors(dtype: DType, rng: Rng, shape: Shape, y_shape: Shape, kind: str) -> list[Array]:
    return [sample_values(rng, dtype, each, kind) for each in (shape, y_shape)]


def _tensor_and_factor(
    dtype: DType, rng: Rng, shape: Shape, kind: str, factor: str, factor_dtype: DType | None
) -> list[Array]:
    if factor == "double rounding":
        return _just_past_a_tie(dtype, shape)
    return [sample_values(rng, dtype, shape, kind), _factor(rng, factor_dtype or dtype, factor)]


def _just_past_a_tie(dtype: DType, shape: Shape) -> list[Array]:
    """A product that float32 rounds onto a tie of a 16-bit dtype, and one rounding would not."""
    tie = 1 + 2.0 ** -(min(FLOAT_FORMATS[dtype].mantissa_bits, 10) + 1)
    odd = np.arange(3, 64, 2)
    factors = (tie / odd).astype(FLOAT32)
    found = ((odd * factors > tie) & ((odd * factors).astype(FLOAT32) == tie)).argmax()
    return [np.full(shape, odd[found]).astype(dtype), np.array(factors[found])]


for _op in (multiply, squared_l2_norm_grad):
    register_samples(
        _op,
        settings={"factor_dtype": (None, *FLOATS)},
        values={"factor": (*_FACTOR_KINDS, "double rounding"), "kind": ("mixed", "ordinary")},
    )(_tensor_and_factor)
