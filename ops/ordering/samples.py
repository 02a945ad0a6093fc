"""Cases for the ops that rank elements: ties, NaN, zeros of both signs, and long rows."""

from typing import Any

from ...registry import Array, DType, register_samples
from ..arguments import as_axis
from ..layout import Shape
from ..sampling.layers import AXES, RANK_KINDS, rankings
from ..sampling.values import Rng
from . import argmax, argmin, argsort, topk

_KINDS = {"kind": RANK_KINDS}
_LONG = [{"shape": (70_001,), "axis": -1, "kind": "distinct"}]


def _ranked(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    return [rankings(rng, dtype, shape, kind)]


for _op, _flag in ((argmax, "keepdims"), (argmin, "keepdims"), (argsort, "descending")):
    _settings = {"axis": AXES, _flag: (False, True)}
    register_samples(_op, settings=_settings, values=_KINDS, large=_LONG)(_ranked)


@register_samples(
    topk,
    settings={"axis": AXES, "largest": (True, False), "most": (3, 1, 50, 0)},
    values=_KINDS,
    # Kernels change their method as k grows.
    large=[
        *_LONG,
        *({"shape": (2, 4099), "axis": -1, "kind": "distinct", "most": k} for k in (300, 4099)),
    ],
)
def _tops(dtype: DType, rng: Rng, shape: Shape, kind: str, axis: int, most: int) -> list[Any]:
    length = shape[as_axis("axis", axis, shape)]
    return [rankings(rng, dtype, shape, kind), {"k": min(most, length)}]
