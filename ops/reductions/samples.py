"""Cases for sums, norms, extremes and statistics."""

import math
from typing import Any

import numpy as np

from ...registry import Array, DType, register_samples
from ..arguments import as_axis
from ..formats import FLOAT32, FLOAT64, FLOAT_FORMATS, FLOATS, INT8, working_dtype
from ..layout import Shape
from ..sampling.grids import grid_of
from ..sampling.layers import AXES, RANK_KINDS, ROW_KINDS, rankings, rows
from ..sampling.peaks import one_in_each_block, peaked_blocks, whole_axes
from ..sampling.shapes import LARGE, LONG
from ..sampling.values import Rng, convert, mix, sample_values
from . import abs_max, cumsum, reduce_max, reduce_min, reduce_sum
from .norms import squared_l2_norm
from .statistics import moments, reduce_mean

_AXES = {"axis": (None, -1, 0, 1, (0, 2), (1, -1), (1, 0), ()), "keepdims": (False, True)}
_TERM_KINDS = ("positive", "signed", "equal", "spike", "huge", "tiny", "zeros", "nan", "inf")

# Equal terms round the same way at every step, so too narrow an accumulator drifts at once.
_LONG_SUMS = (
    {"shape": (70_001,), "kind": "spike"},
    {"shape": (512, 256), "kind": "positive"},
    {"shape": (1031, 1021), "kind": "positive"},
    {"shape": (70_001,), "kind": "nan"},
    {"shape": (4_200_007,), "kind": "equal"},
)
_LONG_AXES = (((66_001, 3), 0), ((66_001, 3), 1), ((3, 66_001), 0), ((3, 66_001), 1))


def _axes(axis: Any, shape: Shape) -> list[int]:
    if axis is None:
        return list(range(len(shape)))
    return [as_axis("axis", each, shape) for each in (axis if isinstance(axis, tuple) else (axis,))]


def _terms(rng: Rng, dtype: DType, shape: Shape, axes: list[int], kind: str, power: int) -> Array:
    """Terms whose `power`s are summed. No order of adding them overflows where another doesn't."""
    format_ = FLOAT_FORMATS[dtype]
    room = FLOAT_FORMATS[working_dtype(dtype)].max / 4 / max(math.prod(shape), 1)
    # Beside a spike, each of the other terms is too small for float32 to add.
    spike = 2.0 ** (15 // power)
    pool = {
        "positive": rng.uniform(0.5, 2, 512),
        "equal": np.array([rng.choice([0.1, 0.7, 1.3])]),
        "spike": np.array([spike * 2.0 ** (-26 // power)]),
        "huge": rng.uniform(0.5, 1, 512) * min(format_.max, room ** (1 / power)),
        "tiny": rng.integers(1, 100, 512) * format_.smallest ** (1 / power),
        "zeros": np.array([0.0, -0.0]),
    }.get(kind, rng.normal(size=512) * 2.0 ** rng.integers(-4, 5, 512))
    x = mix(rng, shape, convert(pool, dtype))
    strays = {"spike": [spike], "nan": [np.nan], "inf": [np.inf, -np.inf]}.get(kind, [])
    for stray in strays[: rng.integers(1, 3)] if x.size else []:
        places = one_in_each_block(rng, whole_axes(shape, axes))
        spared = rng.random(np.shape(x[places])) < (0.3 if np.size(x[places]) > 1 else 0)
        x[places] = np.where(spared, x[places], dtype.type(stray))
    return x


@register_samples(
    reduce_sum,
    settings=_AXES,
    values={"kind": _TERM_KINDS},
    large=[
        *({**each, "axis": None} for each in _LONG_SUMS),
        *({"shape": shape, "axis": axis, "kind": "equal"} for shape, axis in _LONG_AXES),
        *({"shape": shape, "axis": axis, "kind": "signed"} for shape, axis in _LONG_AXES),
    ],
    budget=32,
)
def _sums(dtype: DType, rng: Rng, shape: Shape, kind: str, axis: Any) -> list[Array]:
    if dtype in FLOATS:
        return [_terms(rng, dtype, shape, _axes(axis, shape), kind, power=1)]
    if math.prod(shape) > 1 << 19:
        raise ValueError("a sum of integers does not drift")
    return [sample_values(rng, dtype, shape)]


@register_samples(
    squared_l2_norm,
    settings={"dtype": (None, FLOAT32, FLOAT64)},
    values={"kind": (*_TERM_KINDS, "overflow", "underflow")},
    large=[
        *_LONG_SUMS,
        *({"shape": (300_007,), "kind": "equal", "dtype": each} for each in (None, FLOAT64)),
    ],
)
def _squares(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    format_ = FLOAT_FORMATS[dtype]
    # Squares that only a wider dtype holds.
    if size := {"overflow": format_.max / 2, "underflow": format_.smallest * 50}.get(kind):
        return [mix(rng, shape, convert(size * rng.uniform(-2, 2, 64), dtype))]
    return [_terms(rng, dtype, shape, _axes(None, shape), kind, power=2)]


@register_samples(
    abs_max,
    settings=_AXES,
    values={"kind": ("plain", "mixed", "negative", "tiny", "huge", "zeros", "nan", "inf")},
    large=[
        *({"shape": shape, "axis": None, "kind": "last"} for shape in LARGE),
        *({"shape": (70_001,), "axis": None, "kind": kind} for kind in ("plain", "nan")),
        *({"shape": shape, "axis": axis, "kind": "last"} for shape, axis in _LONG_AXES),
    ],
    budget=32,
)
def _maxima(dtype: DType, rng: Rng, shape: Shape, kind: str, axis: Any) -> list[Array]:
    return [peaked_blocks(rng, dtype, whole_axes(shape, _axes(axis, shape)), kind, grid_of(INT8))]


def _extremes(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    return [rankings(rng, dtype, shape, kind)]


_LONG_ROWS = [{"shape": shape, "axis": axis} for shape in LONG for axis in (-1, 0)]

for _op in (reduce_max, reduce_min):
    register_samples(_op, settings=_AXES, values={"kind": RANK_KINDS}, large=_LONG_ROWS)(_extremes)

register_samples(reduce_mean, settings=_AXES, values={"kind": _TERM_KINDS}, large=_LONG_ROWS)(_sums)


# The mean of a row that holds infinity is NaN to a kernel that updates it element by element.
_FINITE_OR_NAN = [kind for kind in ROW_KINDS if kind != "inf"]


@register_samples(moments, settings=_AXES, values={"kind": _FINITE_OR_NAN}, large=_LONG_ROWS)
def _spreads(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    return [rows(rng, dtype, shape, kind)]


@register_samples(
    cumsum,
    settings={"axis": AXES},
    values={"kind": ("signed", "positive", "tiny", "zeros", "nan", "inf")},
    large=[{**each, "kind": "signed"} for each in _LONG_ROWS],
)
def _running_sums(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    return _sums(dtype, rng, shape, kind, axis=None)
