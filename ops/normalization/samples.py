"""Cases for the norms."""

from typing import Any

from ...registry import Array, DType, register_samples
from ..formats import FLOAT32
from ..layout import Shape
from ..sampling.layers import ROW_KINDS, normal, rows
from ..sampling.values import Rng
from . import batch_norm, layer_norm, rms_norm

_SETTINGS: dict[str, Any] = {
    "weighted": (True, False),
    "vector_dtype": (None, FLOAT32),
    "epsilon": (1e-5, 1e-6, 0.1),
}
_WITH_BIAS = {**_SETTINGS, "biased": (True, False)}
_KINDS = {"kind": ROW_KINDS}
_LONG = (
    {"shape": (2, 70_001)},
    {"shape": (345, 768)},
    # BERT's epsilon is zero in float16, and is all that keeps a row of padding from 0 / 0.
    {"shape": (3, 768), "kind": "zeros", "epsilon": 1e-12},
)


def _vectors(rng: Rng, dtype: DType, length: int, *present: bool) -> list[Array | None]:
    return [normal(rng, dtype, (length,)) if each else None for each in present]


@register_samples(layer_norm, settings=_WITH_BIAS, values=_KINDS, large=_LONG)
def _layers(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    kind: str,
    vector_dtype: DType | None,
    weighted: bool,
    biased: bool,
) -> list[Array | None]:
    if not shape:
        raise ValueError("a norm needs an axis")
    vectors = _vectors(rng, vector_dtype or dtype, shape[-1], weighted, biased)
    return [rows(rng, dtype, shape, kind), *vectors]


@register_samples(rms_norm, settings=_SETTINGS, values=_KINDS, large=_LONG)
def _layers_without_bias(
    dtype: DType, rng: Rng, shape: Shape, kind: str, vector_dtype: DType | None, weighted: bool
) -> list[Array | None]:
    return _layers(dtype, rng, shape, kind, vector_dtype, weighted, biased=False)[:2]


@register_samples(
    batch_norm,
    settings=_WITH_BIAS,
    values=_KINDS,
    shapes=(
        (2, 19, 7, 9),
        (33, 130),
        (3, 5, 67),
        (4, 33, 1, 1),
        (2, 3, 2, 4, 5),
        (1, 1),
        (0, 3, 2),
    ),
    large=((2, 3, 150, 301),),
)
def _batches(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    kind: str,
    vector_dtype: DType | None,
    weighted: bool,
    biased: bool,
) -> list[Array | None]:
    channels, vector_dtype = shape[1], vector_dtype or dtype
    # Some variances are small enough for epsilon to matter.
    variance = (2.0 ** rng.uniform(-18, 4, channels)).astype(vector_dtype)
    mean = normal(rng, vector_dtype, (channels,))
    vectors = _vectors(rng, vector_dtype, channels, weighted, biased)
    return [rows(rng, dtype, shape, kind), mean, variance, *vectors]
