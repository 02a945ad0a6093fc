"""Cases for affine quantization."""

from typing import Any

import numpy as np

from ...registry import Array, DType, as_dtype, register_samples
from ..arguments import as_axis
from ..formats import (
    AFFINE_CODES,
    AFFINE_SCALES,
    E8M0,
    FLOAT8S,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INTEGER_FORMATS,
    UINT8,
    working_dtype,
)
from ..layout import Shape, blocked_shape
from ..sampling.grids import grid_of
from ..sampling.scales import SCALE_KINDS, along, one_element, quantizer_input, scale_values
from ..sampling.values import Rng, finite, mix, ordinary, sample_values, specials
from . import dequantize_affine, quantize_affine

_GRANULARITIES: tuple[dict[str, int], ...] = (
    {},
    {"axis": 0},
    {"axis": 1},
    {"axis": -1},
    {"axis": -1, "block_size": 16},
    {"axis": 0, "block_size": 2},
    {"axis": 1, "block_size": 5},
    {"axis": -2, "block_size": 32},
)
_SHARED = {
    "granularity": _GRANULARITIES,
    "zero_points": (None, "each", "one"),
    "scale_dtype": (FLOAT32, *AFFINE_SCALES),
}
_VALUES = {"scales": SCALE_KINDS, "kind": ("mixed", "ordinary")}
_LARGE = (
    {"shape": (512, 256), "axis": None, "block_size": 0},
    {"shape": (1031, 1021), "axis": None, "block_size": 0},
    {"shape": (66_001, 3), "axis": 0, "block_size": 0},
    {"shape": (2, 66_001), "axis": 1, "block_size": 0},
    {"shape": (140_001,), "axis": 0, "block_size": 2},
)


def _scales(rng: Rng, dtype: DType, shape: Shape, kind: str, working: DType) -> Array:
    if dtype != E8M0:
        return scale_values(rng, dtype, shape, kind, 1, working)
    # The exponent field of a finite float32 is a finite E8M0 code.
    bits = scale_values(rng, FLOAT32, shape, kind).view(np.uint32)
    return np.asarray(bits >> 23).astype(UINT8).view(E8M0)


def _parameters(
    rng: Rng, shape: Shape, codes: DType, working: DType, choices: dict[str, Any]
) -> tuple[Array, Any, tuple[int | None, int]]:
    """The scale, the zero point, and the axis and block size that they run along."""
    axis, block_size = choices["axis"], choices["block_size"]
    scale_shape = one_element(rng)
    if axis is not None:
        axis = as_axis("axis", axis, shape)
        scale_shape = blocked_shape(shape, axis, block_size) if block_size else (shape[axis],)
    scale = _scales(rng, choices["scale_dtype"], scale_shape, choices["scales"], working)
    zero_point = None
    if form := choices["zero_points"]:
        usual = ordinary(rng, codes) if codes in INTEGER_FORMATS else np.arange(-3, 4).astype(codes)
        pools = usual, usual, finite(specials(codes))
        zero_point = mix(rng, scale_shape if form == "each" else one_element(rng), *pools)
    return scale, zero_point, (axis, block_size)


@register_samples(
    quantize_affine,
    settings={
        # The zero point's dtype is the only way to give a kernel without `dtype` other codes.
        "codes": (
            *({"dtype": codes, "stored": codes} for codes in (INT8, *AFFINE_CODES)),
            *({"dtype": codes, "stored": codes, "saturate": False} for codes in FLOAT8S),
        ),
        **_SHARED,
    },
    values=_VALUES,
    large=_LARGE,
    budget=64,
)
def _quantize(source: DType, rng: Rng, shape: Shape, kind: str, **choices: Any) -> list[Any]:
    codes = as_dtype(choices["dtype"] or choices["stored"])
    scale, zero_point, granularity = _parameters(rng, shape, codes, working_dtype(source), choices)
    steps = along(scale, shape, *granularity)
    offsets = 0 if zero_point is None else along(zero_point, shape, *granularity)
    x = quantizer_input(rng, source, shape, kind, grid_of(codes), steps, offsets)
    return [x, scale, zero_point]


@register_samples(
    dequantize_affine,
    settings={**_SHARED, "dtype": (None, *FLOATS)},
    values=_VALUES,
    large=_LARGE,
    budget=40,
)
def _dequantize(codes: DType, rng: Rng, shape: Shape, kind: str, **choices: Any) -> list[Any]:
    scale, zero_point, _ = _parameters(rng, shape, codes, FLOAT64, choices)
    return [sample_values(rng, codes, shape, kind), scale, zero_point]
