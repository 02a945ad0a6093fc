"""Cases for matrix products and attention. Each kind of axis crosses the usual tile widths."""

from typing import Any

import numpy as np

from ...registry import Array, DType, register_samples
from ..formats import FLOATS, working_dtype
from ..layout import Shape
from ..sampling.layers import normal
from ..sampling.values import Rng, sometimes
from . import linear, matmul
from .attention import attention

PRODUCT_KINDS = ("normal", "positive", "nan")


def factors(rng: Rng, dtype: DType, shape: Shape, kind: str) -> Array:
    """One side of a product. "positive" terms never cancel, so a narrow accumulator shows."""
    x = normal(rng, dtype, shape, 0.1, 0.5) if kind == "positive" else normal(rng, dtype, shape)
    if kind == "nan" and dtype in FLOATS and x.size:
        x.flat[rng.integers(x.size)] = np.nan
    return x


def _pairs(*pairs: tuple[Shape, Shape]) -> list[dict[str, Shape]]:
    return [{"shape": x, "y_shape": y} for x, y in pairs]


@register_samples(
    matmul,
    settings={"transpose_x": (False, True), "transpose_y": (False, True)},
    values={"kind": PRODUCT_KINDS},
    shapes=_pairs(
        ((2, 19, 35), (2, 35, 67)),
        ((32, 64), (64, 32)),
        ((130, 17), (17, 33)),
        ((1, 259), (259, 131)),
        ((33, 5), (5, 1)),
        ((5, 1), (1, 7)),
        ((3, 1, 4, 9), (2, 9, 5)),
        ((1, 4, 9), (3, 9, 5)),
        ((3, 4, 9), (1, 9, 5)),
        ((2, 1, 2, 4, 9), (1, 3, 2, 9, 5)),
        ((2, 3, 7), (7, 18)),
        ((6, 6), (3, 6, 6)),
        ((35,), (2, 35, 9)),
        ((2, 9, 35), (35,)),
        ((67,), (67,)),
        ((1, 1), (1, 1)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ),
    large=_pairs(((2, 70_001), (70_001, 3)), ((260, 33), (33, 270))),
)
def _matrices(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    y_shape: Shape,
    kind: str,
    transpose_x: bool,
    transpose_y: bool,
) -> list[Array]:
    sides = [
        (factors(rng, dtype, shape, kind), transpose_x),
        (factors(rng, dtype, y_shape, kind), transpose_y),
    ]
    return [side.mT.copy() if swap and side.ndim > 1 else side for side, swap in sides]


@register_samples(
    linear,
    settings={"biased": (True, False)},
    values={"kind": PRODUCT_KINDS},
    shapes=[
        {"shape": shape, "outputs": outputs}
        for shape, outputs in (
            ((2, 19, 35), 67),
            ((32, 64), 32),
            ((130, 17), 33),
            ((1, 1, 259), 131),
            ((67,), 5),
            ((1,), 1),
            ((3, 0), 2),
            ((0, 3), 2),
        )
    ],
    large=[{"shape": (2, 70_001), "outputs": 3}, {"shape": (260, 33), "outputs": 270}],
)
def _layers(
    dtype: DType, rng: Rng, shape: Shape, outputs: int, kind: str, biased: bool
) -> list[Array | None]:
    x, weight = (factors(rng, dtype, each, kind) for each in (shape, (outputs, shape[-1])))
    return [x, weight, normal(rng, dtype, (outputs,)) if biased else None]


def _heads(*cases: tuple[Shape, int, int, int]) -> list[dict[str, Any]]:
    names = ("shape", "key_heads", "length", "width")
    return [dict(zip(names, case, strict=True)) for case in cases]


_LONG_HEADS = _heads(((1, 2, 260, 8), 1, 270, 8), ((1, 1, 16), 1, 4500, 16))


def _mask(rng: Rng, dtype: DType, scores: Shape, masking: str) -> Array | None:
    if masking == "none":
        return None
    if masking == "window":  # Whole blocks of keys are hidden, before any that is seen.
        return np.broadcast_to(np.arange(scores[-1]) >= scores[-1] * 0.95, scores[-2:]).copy()
    shape = {"padding": (*scores[:-3], 1, 1, scores[-1]), "shared": scores[-2:]}.get(
        masking, scores
    )
    hidden = sometimes(rng, shape, 3)
    if masking != "padding":
        hidden[..., -1:, :] |= scores[-2] > 1  # A row that sees no key.
    if masking in ("bool", "padding"):
        return ~hidden
    added = normal(rng, working_dtype(dtype) if masking == "wide" else dtype, shape)
    added[hidden] = -np.inf
    return added


@register_samples(
    attention,
    settings={
        "masking": ("bool", "none", "added", "padding", "shared", "wide"),
        "causal": (False, True),
        "scale": (None, 0.5),
    },
    values={"spread": (1, 5)},
    shapes=_heads(
        ((2, 4, 19, 24), 2, 35, 24),
        ((1, 2, 32, 64), 2, 32, 64),
        ((1, 6, 1, 64), 2, 131, 64),
        ((3, 67, 7), 1, 18, 33),
        ((2, 1, 2, 5, 130), 2, 6, 3),
        ((1, 1, 1), 1, 1, 1),
        ((2, 3, 4), 2, 0, 4),
        ((0, 2, 3, 4), 2, 5, 4),
    ),
    large=[
        *_LONG_HEADS,
        *({**each, "masking": "window", "causal": False} for each in _LONG_HEADS),
    ],
)
def _attention(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    key_heads: int,
    length: int,
    width: int,
    masking: str,
    spread: int,
) -> list[Array | None]:
    keys = (*shape[:-3], key_heads, length)
    return [
        normal(rng, dtype, shape, spread),
        normal(rng, dtype, (*keys, shape[-1])),
        normal(rng, dtype, (*keys, width)),
        _mask(rng, dtype, (*shape[:-1], length), masking),
    ]
