"""Cases for `gelu` and the softmaxes."""

import numpy as np

from ...registry import Array, DType, register_samples
from ..formats import largest, working_dtype
from ..layout import Shape
from ..sampling.layers import AXES, ROW_KINDS, rows
from ..sampling.shapes import LONG
from ..sampling.values import VALUE_KINDS, Rng, sample_values, sometimes
from . import gelu, log_softmax, softmax


@register_samples(
    gelu, settings={"approximate": (False, True)}, values={"kind": VALUE_KINDS}, large=LONG
)
def _any_values(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    x = sample_values(rng, dtype, shape, kind)
    # Kernels differ on whether they halve first or last, and PyTorch's then overflows.
    return [np.where(x > np.float64(largest(working_dtype(dtype)) / 2), dtype.type(1e4), x)]


def _scores(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    x = rows(rng, dtype, shape, kind)
    if kind == "masked":
        x[sometimes(rng, shape, 2)] = -np.inf
    elif kind == "mostly masked":  # Whole blocks are masked, before and after the rest of a row.
        middle = shape[-1] // 2
        x[..., :middle] = x[..., middle + 3 :] = -np.inf
    return [x]


for _op in (softmax, log_softmax):
    register_samples(
        _op,
        settings={"axis": AXES},
        values={"kind": (*ROW_KINDS, "masked")},
        large=[
            *({"shape": shape, "axis": axis} for shape in LONG for axis in (-1, 0)),
            *({"shape": (2, n), "axis": -1, "kind": "mostly masked"} for n in (300, 33_001)),
        ],
    )(_scores)
