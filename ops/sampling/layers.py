"""Inputs for the ops of a model's layers, whose results would be all NaN on arbitrary bits."""

import math

import numpy as np

from ...registry import Array, DType
from ..formats import FLOAT_FORMATS, FLOATS
from ..layout import Shape
from .values import Rng, convert, mix, sample_values

AXES = (-1, 0, 1)
ROW_KINDS = ("normal", "offset", "small", "large", "equal", "nan", "inf")
RANK_KINDS = ("distinct", "ties", "negative", "mixed", "special")


def normal(rng: Rng, dtype: DType, shape: Shape, scale: float = 1, mean: float = 0) -> Array:
    """Normally distributed floats. For another dtype, any of its values."""
    if dtype not in FLOATS:
        return sample_values(rng, dtype, shape)
    return mix(rng, shape, convert(rng.normal(mean, scale, 2048), dtype))


def rows(rng: Rng, dtype: DType, shape: Shape, kind: str) -> Array:
    """Floats of one of `ROW_KINDS`, or "zeros".

    "offset" ones lie far from zero, where a variance taken in one pass fails. Beside "small" ones
    an epsilon matters, and the squares of "large" ones overflow float16.
    """
    offset = 2.0 ** min(FLOAT_FORMATS[dtype].mantissa_bits - 3, 10)
    scale, mean = {
        "offset": (1, offset),
        "small": (2e-3, 0),
        "large": (300, 0),
        "equal": (0, 0.7),
        "zeros": (0, 0),
    }.get(kind, (2, 0))
    x = normal(rng, dtype, shape, scale, mean)
    if kind in ("nan", "inf") and x.size:
        x.flat[rng.integers(x.size, size=2)] = float(kind)
    return x


def rankings(rng: Rng, dtype: DType, shape: Shape, kind: str) -> Array:
    """Values of one of `RANK_KINDS`. Among "distinct" ones, the extremes may lie anywhere."""
    if kind == "distinct":
        size = math.prod(shape)
        order = rng.permutation(size).reshape(shape) - size // 2
        return np.asarray(order / 8 if dtype in FLOATS else order).astype(dtype)
    if kind == "ties":
        return mix(rng, shape, np.array([0.0, -0.0, 1, 2]).astype(dtype))
    if kind == "negative":
        return mix(rng, shape, np.arange(-100, -1).astype(dtype))
    return sample_values(rng, dtype, shape, kind)
