"""Cases for the rows of the table, `cast`, `where` and the norm's gradient."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ...registry import Array, DType, as_dtype, register_samples
from ..dtype_groups import CAST_WHOLES
from ..formats import (
    BOOL,
    CAST_TARGETS,
    E1M2,
    E4M3FN,
    E5M2FNUZ,
    E8M0,
    FLOAT8S,
    FLOAT32,
    FLOAT_FORMATS,
    FLOATS,
    HIFLOAT8,
    INTEGER_FORMATS,
    bits_dtype,
    working_dtype,
)
from ..layout import Shape
from ..reductions.norms import squared_l2_norm_grad
from ..sampling.grids import grid_of
from ..sampling.scales import SCALE_KINDS, one_element, scale_values
from ..sampling.shapes import BROADCASTS, LARGE, LARGE_BROADCASTS, LONG, LONG_BROADCASTS
from ..sampling.values import (
    VALUE_KINDS,
    Rng,
    any_bits,
    convert,
    finite,
    mix,
    ordinary,
    sample_values,
    specials,
)
from . import ROWS, Row, cast, table, where

_CONVERSIONS = (
    *({"dtype": target} for target in CAST_TARGETS),
    *({"dtype": target, "saturate": False} for target in (*FLOAT8S, HIFLOAT8)),
    {"dtype": HIFLOAT8, "round_mode": "hybrid"},
    {"dtype": HIFLOAT8, "round_mode": "hybrid", "saturate": False},
    *({"dtype": target} for target in CAST_WHOLES),
)
_FACTOR_KINDS = (*SCALE_KINDS, "inf", "nan")


@register_samples(cast, settings={"conversion": _CONVERSIONS}, values={"kind": ("mixed", "finite")})
def _around_ties(source: DType, rng: Rng, shape: Shape, kind: str, dtype: Any) -> list[Array]:
    others = sample_values(rng, source, (1100,), kind)
    if dtype in INTEGER_FORMATS and source not in CAST_WHOLES:
        return [_within_range(rng, source, shape, dtype)]
    if source.itemsize == 1 or source in CAST_WHOLES or dtype == BOOL:
        return [mix(rng, shape, others)]
    # Rounding by way of a third format turns the neighbours of a tie into the tie.
    points = convert(grid_of(as_dtype(dtype)).points, source).view(bits_dtype(source))
    beside = finite(np.concatenate([points - 1, points, points + 1]).view(source))
    edges = specials(source)
    return [mix(rng, shape, beside, others[:700], edges if kind == "mixed" else finite(edges))]


def _within_range(rng: Rng, source: DType, shape: Shape, target: DType) -> Array:
    """Floats that an integer dtype holds once truncated. PyTorch leaves the others undefined."""
    _, least, most = INTEGER_FORMATS[target]
    if source == HIFLOAT8:
        return mix(rng, shape, np.arange(0x00, 0x28, dtype=np.uint8).view(source))  # 0 to 15
    if source == E1M2:
        return mix(rng, shape, np.arange(8, dtype=np.uint8).view(source))  # 0 to 1.75
    numbers = np.append(
        [least, most, most - 0.5, -0.9, 0.9], rng.uniform(float(least), float(most), 256)
    )
    pool = finite(np.append(convert(numbers, source), ordinary(rng, source)))
    whole = np.trunc(pool.astype(np.float64))
    return mix(rng, shape, pool[(whole >= float(least)) & (whole < float(most + 1))])


def _factor(rng: Rng, dtype: DType, kind: str) -> Array:
    shape, sign = one_element(rng), rng.choice([-1, 1])
    if kind in ("inf", "nan"):
        return np.full(shape, sign * float(kind)).astype(dtype)
    return convert(sign * scale_values(rng, dtype, shape, kind).astype(np.float64), dtype)


def _tensor_and_factor(
    dtype: DType, rng: Rng, shape: Shape, kind: str, factor: str, factor_dtype: DType | None
) -> list[Array]:
    if dtype not in FLOATS:
        raise ValueError("only a float takes a factor")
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


# One dtype for each width, and each way of being zero.
_OTHER_DTYPES = (
    None,
    *map(np.dtype, ("bool", "int4", "uint8", "int16", "int32", "int64", "complex64", "complex128")),
    *FLOATS,
    E4M3FN,
    E5M2FNUZ,
    E8M0,
)


def _truths(rng: Rng, dtype: DType, shape: Shape) -> Array:
    """About half zeros, and non-zeros that are easily taken for zero."""
    edges = specials(dtype)
    pools = [edges, ordinary(rng, dtype)[:64], any_bits(rng, dtype)[:256]]
    # float8_e8m0fnu has no zero.
    zeros = edges[edges == np.zeros((), bool)]
    return mix(rng, shape, *pools, *([zeros, zeros] if zeros.size else []))


def _one_truth(dtype: DType, rng: Rng, shape: Shape) -> list[Array]:
    return [_truths(rng, dtype, shape)]


def _two_truths(
    dtype: DType, rng: Rng, shape: Shape, y_shape: Shape, y_dtype: DType | None
) -> list[Array]:
    return [_truths(rng, dtype, shape), _truths(rng, y_dtype or dtype, y_shape)]


def _arguments(rng: Rng, dtype: DType, shape: Shape, kind: str) -> Array:
    """Values of a kind. "spread" ones reach from where a series serves to where `exp` overflows."""
    if kind != "spread":
        return sample_values(rng, dtype, shape, kind)
    if dtype not in FLOATS:
        return mix(rng, shape, np.arange(-3, 8).astype(dtype))
    sizes = np.append(2.0 ** rng.uniform(-26, 10, 1024), rng.uniform(0, 110, 512))
    return mix(rng, shape, convert(sizes * rng.choice([-1, 1], sizes.size), dtype))


def _one_tensor(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    return [_arguments(rng, dtype, shape, kind)]


def _two_tensors(dtype: DType, rng: Rng, shape: Shape, y_shape: Shape, kind: str) -> list[Array]:
    return [_arguments(rng, dtype, each, kind) for each in (shape, y_shape)]


def _with_divisor(dtype: DType, rng: Rng, shape: Shape, y_shape: Shape, kind: str) -> list[Array]:
    x, y = _two_tensors(dtype, rng, shape, y_shape, kind)
    if dtype not in FLOATS:
        return [x, np.where(y == 0, dtype.type(1), y)]
    # Where the quotient overflows, PyTorch's remainder is NaN. These limits keep it in range.
    limit = FLOAT_FORMATS[working_dtype(dtype)].max ** 0.45
    too_large, too_small = (
        np.isfinite(x) & (np.abs(x) > np.float64(limit)),
        (y != 0) & (np.abs(y) < np.float64(1 / limit)),
    )
    return [np.where(too_large, dtype.type(7), x), np.where(too_small, dtype.type(3), y)]


def _suited(op: Any, build: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    """For `pow`, only quiet NaNs: C libraries differ on a signalling NaN to the power 0."""

    @wraps(build)
    def quiet(dtype: DType, rng: Rng, **choices: Any) -> list[Array]:
        sides = build(dtype, rng, **choices)
        return (
            [np.where(x != x, x.dtype.type(np.nan), x) for x in sides] if dtype in FLOATS else sides
        )

    return quiet if op is table.pow else build


def _register(row: Row) -> None:
    op = getattr(table, row.name)
    kinds = {"kind": (*VALUE_KINDS, "spread")}
    if row.truth and row.arity == 1:
        register_samples(op)(_one_truth)
    elif row.truth:
        others = {"y_dtype": _OTHER_DTYPES}
        register_samples(op, settings=others, shapes=BROADCASTS, large=LARGE_BROADCASTS)(
            _two_truths
        )
    elif row.arity == 1:
        register_samples(op, values=kinds, large=LONG)(_one_tensor)
    else:
        large = LARGE_BROADCASTS if op is table.multiply else LONG_BROADCASTS
        build = _with_divisor if row.divides else _two_tensors
        register_samples(op, values=kinds, shapes=BROADCASTS, large=large)(_suited(op, build))
    if row.factor:
        _register_factors(op, LARGE if op is table.multiply else LONG)


def _register_factors(op: Any, large: tuple[Shape, ...]) -> None:
    register_samples(
        op,
        settings={"factor_dtype": (None, *FLOATS)},
        values={"factor": (*_FACTOR_KINDS, "double rounding"), "kind": ("mixed", "ordinary")},
        large=large,
    )(_suited(op, _tensor_and_factor))


for _row in ROWS.values():
    _register(_row)
_register_factors(squared_l2_norm_grad, LARGE)


@register_samples(
    where, values={"mask": ("like x", "like y", "rows")}, shapes=BROADCASTS, large=LONG_BROADCASTS
)
def _choices(dtype: DType, rng: Rng, shape: Shape, y_shape: Shape, mask: str) -> list[Array]:
    mask_shape = {"like x": shape, "like y": y_shape, "rows": (*shape[:-1], 1)}[mask]
    return [
        sample_values(rng, BOOL, mask_shape),
        *_two_tensors(dtype, rng, shape, y_shape, "mixed"),
    ]
