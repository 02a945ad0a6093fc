"""Cases for NVFP4."""

from typing import Any

import numpy as np

from ...registry import Array, DType, register_samples
from ..formats import (
    E2M1,
    E4M3FN,
    FLOAT32,
    FLOATS,
    NVFP4_BLOCK_SIZE,
    NVFP4_MIN_TENSOR_SCALE,
    largest,
)
from ..layout import Shape, blocked_shape
from ..microscaling.samples import LARGE, SHAPES, fp4_elements, stored_codes
from ..sampling.grids import grid_of
from ..sampling.peaks import BLOCK_KINDS, edges_of, peaked_blocks
from ..sampling.scales import one_element, scale_values
from ..sampling.values import Rng, convert, sample_values
from . import nvfp4_dequant, nvfp4_quant

_SCALE_KINDS = ("usual", "exact", "ordinary", "tiny", "huge")


def _tensor_scale(rng: Rng, dtype: DType, kind: str) -> Array:
    scale = scale_values(rng, dtype, one_element(rng), kind, working=FLOAT32)
    return convert(np.maximum(scale.astype(np.float64), NVFP4_MIN_TENSOR_SCALE), dtype)


@register_samples(
    nvfp4_quant,
    settings={"packed": (False, True), "scale_dtype": (None, FLOAT32, None, *FLOATS)},
    values={"kind": ("plain", *BLOCK_KINDS), "scales": _SCALE_KINDS},
    shapes=SHAPES,
    large=[
        *({"shape": shape, "kind": "last"} for shape in LARGE),
        *(
            {"shape": SHAPES[0], "kind": kind, "scale_dtype": None}
            for kind in ("inf", "nan", "tiny")
        ),
    ],
    budget=40,
)
def _quantize(
    dtype: DType, rng: Rng, shape: Shape, kind: str, scales: str, scale_dtype: DType | None
) -> list[Any]:
    tensor_scale = _tensor_scale(rng, scale_dtype or FLOAT32, scales)
    unit = 1.0 if scales in ("tiny", "huge") else float(tensor_scale.item())
    edges = edges_of(shape, {len(shape) - 1: NVFP4_BLOCK_SIZE})
    x = peaked_blocks(rng, dtype, edges, kind, grid_of(E2M1), unit)
    if scale_dtype is not None:
        return [x, tensor_scale]
    if x.size and kind in ("plain", "last", "ties", "quotients"):
        # A peak from which the op works out the tensor scale that the blocks were made for.
        x.flat[-1] = -unit * largest(E4M3FN) * largest(E2M1)
    return [x]


@register_samples(
    nvfp4_dequant,
    settings={
        "packed": (False, True),
        "dtype": (FLOAT32, *FLOATS),
        "scale_dtype": (FLOAT32, *FLOATS),
    },
    values={"scales": _SCALE_KINDS, "kind": ("mixed", "finite")},
    shapes=SHAPES,
    large=LARGE,
)
def _dequantize(
    codes: DType, rng: Rng, shape: Shape, kind: str, scales: str, scale_dtype: DType
) -> list[Array]:
    scale_shape = blocked_shape(fp4_elements(codes, shape), -1, NVFP4_BLOCK_SIZE)
    scale = sample_values(rng, E4M3FN, scale_shape, kind)
    return [stored_codes(rng, codes, shape), scale, _tensor_scale(rng, scale_dtype, scales)]
