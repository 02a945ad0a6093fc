"""Cases for the search for scales and for packing."""

import numpy as np

from ...registry import Array, DType, as_dtype, register_samples
from ..formats import BFLOAT16, E2M1, E4M3FN, E8M0, FLOAT16, FLOAT32, NVFP4_MIN_TENSOR_SCALE
from ..layout import Shape
from ..sampling.grids import grid_of
from ..sampling.peaks import BLOCK_KINDS, edges_of, peaked_blocks
from ..sampling.scales import one_element, scale_values
from ..sampling.values import Rng, sample_values
from .nibbles import NIBBLES, pack_nibbles, unpack_nibbles
from .search import search_scales

_ROW_SHAPES = ((3, 70), (2,), (0, 4), (2, 0), (2, 3, 34), (258,))
_LARGE_ROWS = ((257, 1030),)

# The searches of the checkpoint formats, and then blocks and offsets at the limits.
_SEARCHES = [
    dict(zip(("dst_type", "scale_dtype", "block_size", "offsets", "power"), row, strict=True))
    for row in (
        (E2M1, E4M3FN, (1, 16), (0, -2, -1, 1, 2, 3, 4, 5, 6), 2),
        ("int4", BFLOAT16, (1, 64), (0, -16, -32, -48), 3),
        (E2M1, E8M0, (1, 32), (0, -1), 4),
        ("int8", FLOAT16, (1, 150), (0,), 2),
        (E4M3FN, BFLOAT16, (8, 32), (0,), 2),
        ("int4", FLOAT16, (3, 5), (-32768, 32768, 7), 2),
    )
]


# The shapes count blocks, so that every block size divides the matrix.
@register_samples(
    search_scales,
    settings={"search": _SEARCHES, "dst_type_max": (None, 7.5)},
    values={"kind": ("plain", *BLOCK_KINDS), "scales": ("usual", None, "exact", "tiny", "huge")},
    shapes=((5, 7), (1, 1), (2, 8), (17, 1), (0, 3), (3, 0)),
    large=[{"shape": (130, 67), "kind": "last"}],
)
def _search(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    kind: str,
    scales: str | None,
    dst_type: DType,
    scale_dtype: DType,
    block_size: Shape,
) -> list[Array]:
    elements = tuple(count * size for count, size in zip(shape, block_size, strict=True))
    edges = edges_of(elements, dict(enumerate(block_size)))
    x = peaked_blocks(rng, dtype, edges, kind, grid_of(as_dtype(dst_type)))
    if scale_dtype != E4M3FN or scales is None:
        return [x]
    tensor_scale = scale_values(rng, FLOAT32, one_element(rng), scales, working=FLOAT32)
    return [x, np.asarray(np.maximum(tensor_scale, NVFP4_MIN_TENSOR_SCALE))]


@register_samples(pack_nibbles, shapes=_ROW_SHAPES, large=_LARGE_ROWS)
def _pack(dtype: DType, rng: Rng, shape: Shape) -> list[Array]:
    return [sample_values(rng, dtype, shape, "mixed")]


@register_samples(
    unpack_nibbles, settings={"dtype": NIBBLES}, shapes=((3, 35), *_ROW_SHAPES), large=_LARGE_ROWS
)
def _unpack(packed: DType, rng: Rng, shape: Shape) -> list[Array]:
    return [sample_values(rng, packed, shape, "mixed")]
