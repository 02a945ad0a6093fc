"""Cases for copies, and for tensors made from attributes."""

import math
from typing import Any

import numpy as np

from ...registry import DType, register_samples
from ..arguments import as_axis
from ..formats import BOOL, FLOAT_FORMATS, FLOATS, INTEGER_FORMATS
from ..layout import Shape, with_length
from ..sampling.layers import AXES
from ..sampling.shapes import LONG
from ..sampling.values import Rng, sample_values
from ..views import dense_strides
from . import assign, concat, strided_copy, strided_update
from .filling import arange, full

_VIEWS = ("transposed", "dense", "padded", "stepped", "reversed")
_SHAPES = ((5, 7, 43), (33, 130), (257,), (1,), (), (2, 3, 1, 4, 5), (3, 0, 2))
# A large transposition is done in tiles, which needs both axes to be long.
_LARGE = ((301, 263), *LONG)


def _strides(shape: Shape, view: str) -> Shape:
    dense = dense_strides(shape)
    return {
        "dense": dense,
        "transposed": dense_strides(shape[::-1])[::-1],
        "padded": dense_strides(tuple(size + 1 for size in shape)),
        "stepped": tuple(2 * stride for stride in dense),
        "reversed": tuple(-stride for stride in dense),
        "broadcast": tuple(stride * (axis % 2) for axis, stride in enumerate(dense)),
        "overlapping": (1,) * len(shape),
    }[view]


def _buffer(rng: Rng, dtype: DType, shape: Shape, view: str, margin: int) -> list[Any]:
    """A buffer that holds the view with a margin at each end, and the view's attributes."""
    strides = _strides(shape, view)
    reaches = [stride * max(size - 1, 0) for size, stride in zip(shape, strides, strict=True)]
    x = sample_values(rng, dtype, (sum(map(abs, reaches)) + 1 + 2 * margin,))
    return [x, {"strides": strides, "offset": margin - sum(min(each, 0) for each in reaches)}]


@register_samples(
    strided_copy,
    settings={"view": (*_VIEWS, "broadcast", "overlapping"), "margin": (3, 0)},
    shapes=_SHAPES,
    large=_LARGE,
)
def _views(dtype: DType, rng: Rng, shape: Shape, view: str, margin: int) -> list[Any]:
    return _buffer(rng, dtype, shape, view, margin)


@register_samples(
    strided_update, settings={"view": _VIEWS, "margin": (3, 0)}, shapes=_SHAPES, large=_LARGE
)
def _updates(dtype: DType, rng: Rng, shape: Shape, view: str, margin: int) -> list[Any]:
    x, attrs = _buffer(rng, dtype, shape, view, margin)
    return [x, sample_values(rng, dtype, shape), attrs]


@register_samples(assign, shapes=_SHAPES, large=_LARGE)
def _anything(dtype: DType, rng: Rng, shape: Shape) -> list[Any]:
    return [sample_values(rng, dtype, shape)]


@register_samples(
    concat,
    settings={"axis": AXES, "others": ((1,), (), (0, 17, 0), (2, 1, 3, 1, 2, 1, 1, 4, 1))},
    shapes=[shape for shape in _SHAPES if shape],
    large=[
        *({"shape": shape, "axis": -1} for shape in _LARGE),
        # A launch has room for only so many arguments.
        {"shape": (2, 3), "axis": -1, "others": (1, 2) * 130},
    ],
)
def _pieces(dtype: DType, rng: Rng, shape: Shape, axis: int, others: Shape) -> list[Any]:
    axis = as_axis("axis", axis, shape)
    lengths = (shape[axis], *others)
    return [[sample_values(rng, dtype, with_length(shape, axis, each)) for each in lengths]]


@register_samples(
    full,
    values={"kind": ("ordinary", "least", "most", "zero", "inf", "nan")},
    shapes=_SHAPES,
    large=_LARGE,
)
def _fills(dtype: DType, rng: Rng, kind: str) -> list[Any]:
    if dtype == BOOL:
        return [{"value": kind != "zero"}]
    if dtype in FLOATS:
        format_ = FLOAT_FORMATS[dtype]
        floats = {"least": format_.smallest, "most": -format_.max, "zero": -0.0}
        return [{"value": {**floats, "inf": -math.inf, "nan": math.nan}.get(kind, rng.normal())}]
    _, least, most = INTEGER_FORMATS[dtype]
    return [{"value": {"least": least, "most": most, "zero": 0}.get(kind, int(rng.integers(100)))}]


@register_samples(
    arange,
    values={"kind": ("counting", "rising", "falling", "constant")},
    shapes=[{"count": count} for count in (37, 127, 257, 1, 0)],
    large=[{"count": 70_001, "kind": "rising"}],
)
def _ranges(dtype: DType, rng: Rng, kind: str, count: int) -> list[Any]:
    if kind in ("counting", "constant"):
        return [{"start": int(rng.integers(2)), "step": int(kind == "counting")}]
    if dtype in FLOATS:
        return [{"start": rng.normal(), "step": rng.random() * (0.5 if kind == "rising" else -3)}]
    # From one end of the dtype's range nearly to the other, where a float would lose the low bits.
    info = np.iinfo(dtype)
    step = (info.max - info.min) // max(count, 2)
    return [
        {"start": info.min, "step": step}
        if kind == "rising"
        else {"start": info.max, "step": -step}
    ]
