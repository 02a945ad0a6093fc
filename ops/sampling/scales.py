"""Scales, and inputs that a given scale takes onto the ties and ends of a grid."""

from typing import Any

import numpy as np

from ...registry import Array, DType
from ..formats import FLOAT64, FLOAT_FORMATS, largest
from ..layout import Shape
from .grids import Grid
from .values import Rng, convert, jitter, mix, sample_values, sometimes

SCALE_KINDS = ("usual", "exact", "short", "ordinary", "tiny", "huge", "zero")

# Quotients that overflow a conversion to each width of integer.
_GIANTS = np.outer([1, -1], 2.0 ** np.array([15, 16, 23, 24, 31, 32, 63, 64]) * 1.25).ravel()


def short_mantissas(rng: Rng, count: int) -> Array:
    """Numbers of five bits. A tie times one is exact, but its reciprocal is not."""
    return np.asarray(rng.integers(17, 32, count) / 16)


def one_element(rng: Rng) -> Shape:
    """One of the shapes that a single number comes in."""
    return (1,) * int(rng.integers(3))


def scale_values(
    rng: Rng, dtype: DType, shape: Shape, kind: str, unit: float = 1.0, working: DType = FLOAT64
) -> Array:
    """Scales of a kind. "exact" ones are `unit` times a power of two, so ties stay ties.

    All are within the range of `working`, the dtype that the op computes in.
    """
    format_ = FLOAT_FORMATS[min(dtype, working, key=largest)]
    powers = unit * 2.0 ** rng.integers(-8, 1, 64)
    normal = 2.0 ** (1 - format_.bias)
    # 1e-30 is where linear quantization starts to guard its reciprocal.
    tiny = [format_.smallest, 5 * format_.smallest, normal / 3, normal, 1.3 * normal, 1e-30, 1e-29]
    pools = {
        "exact": powers,
        "short": powers * short_mantissas(rng, powers.size),
        "ordinary": powers * rng.uniform(1, 8, powers.size),
        "tiny": np.maximum(tiny, format_.smallest),
        "huge": format_.max / np.array([1, 1.7, 9, 100]),
        "zero": np.zeros(1),
    }
    usual = mix(rng, shape, pools["exact"], pools["short"], pools["ordinary"])
    if kind == "usual":
        return convert(usual, dtype)
    # Some stay usual, so that a kernel must treat each scale on its own merits.
    spared = sometimes(rng, shape, 3) & (usual.size > 1)
    return convert(np.where(spared, usual, mix(rng, shape, pools[kind])), dtype)


def along(values: Array, shape: Shape, axis: int | None, block_size: int = 0) -> Array:
    """Scales or zero points in float64, arranged to broadcast against a tensor of `shape`."""
    wide = values.astype(np.float64)
    if values.size == 1 or axis is None:
        return wide.reshape(())
    if block_size:
        return wide.take(np.arange(shape[axis]) // block_size, axis)
    return wide.reshape(-1, *[1] * (len(shape) - axis - 1))


def quantizer_input(
    rng: Rng, dtype: DType, shape: Shape, kind: str, grid: Grid, steps: Any, zero_points: Any
) -> Array:
    """Values that, divided by `steps`, fall on and beside the points of the grid.

    Unless `kind` is "ordinary", huge quotients and values of that kind are strewn among them.
    """
    pools = [grid.points, grid.points, rng.uniform(-1.1, 1.1, 256) * grid.top]
    quotients = mix(rng, shape, *pools, *([] if kind == "ordinary" else [_GIANTS]))
    # A tie may be rounded before the zero point is added or after, so aim at both.
    x = jitter(rng, convert((quotients - zero_points * sometimes(rng, shape, 2)) * steps, dtype))
    if kind == "ordinary":
        return x
    return np.where(sometimes(rng, shape, 6), sample_values(rng, dtype, shape, kind), x)
