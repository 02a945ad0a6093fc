"""Cases for microscaling."""

from typing import Any

import numpy as np

from ...registry import Array, DType, register_samples
from ..arguments import as_axis, as_dst_type
from ..formats import (
    DUAL_LEVEL_BLOCK_SIZE,
    E2M1,
    E8M0,
    FLOAT32,
    FLOATS,
    MX_BLOCK_SIZE,
    MX_ELEMENTS,
    UINT8,
    largest,
)
from ..layout import Shape, blocked_shape, with_length
from ..sampling.grids import grid_of
from ..sampling.peaks import BLOCK_KINDS, edges_of, peaked_blocks
from ..sampling.values import Rng, mix, sample_values
from . import (
    ROUND_MODES,
    SCALE_RULES,
    dynamic_dual_level_mx_quant,
    dynamic_mx_quant,
    dynamic_mx_quant_with_dual_axis,
    mx_dequant,
)

# Most have an even last axis, which packing needs.
SHAPES: tuple[Shape, ...] = (
    (3, 35, 102),
    (64, 128),
    (67, 131),
    (4098,),
    (2, 1100),
    (130, 2),
    (33,),
    (32,),
    (6, 6),
    (2,),
    (1,),
    (1, 1),
    (2, 3, 1, 4, 6),
    (0,),
    (3, 0, 2),
    (2, 0),
)
LARGE: tuple[Shape, ...] = ((512, 256), (2, 66_002), (66_001, 2), (1031, 1022))

_ELEMENTS = tuple({"dst_type": element} for element in (E2M1, *MX_ELEMENTS))
_SCALE_RULES = (
    *({"scale_rule": rule} for rule in SCALE_RULES),
    # These limits suit the default element. The second is above the next power of two.
    *({"scale_rule": "rceil", "dst_type_max": limit} for limit in (7.0, 10.0)),
)
_RULES = {"scales": _SCALE_RULES, "round_mode": ROUND_MODES}
_BLOCKS = {"axis": (-1, 0, 1, -2), "block_size": (MX_BLOCK_SIZE, 16, 7, 64, 1, 128, 1024)}


def _blocks(dtype: DType, rng: Rng, shape: Shape, kind: str, **attrs: Any) -> list[Array]:
    axis = as_axis("axis", attrs.get("axis", -1), shape)
    edges = edges_of(shape, {axis: attrs.get("block_size", MX_BLOCK_SIZE)})
    element = as_dst_type(attrs.get("dst_type", E2M1), MX_ELEMENTS)
    grid = grid_of(element)._replace(top=attrs.get("dst_type_max") or largest(element))
    return [peaked_blocks(rng, dtype, edges, kind, grid)]


register_samples(
    dynamic_mx_quant,
    settings={"codes": (*_ELEMENTS, {"packed": True}), **_RULES, **_BLOCKS},
    values={"kind": BLOCK_KINDS},
    shapes=SHAPES,
    large=[
        *({"shape": shape, "axis": -1, "block_size": MX_BLOCK_SIZE} for shape in LARGE),
        *({"shape": shape, "axis": 0, "block_size": MX_BLOCK_SIZE} for shape in LARGE[1:3]),
    ],
    budget=48,
)(_blocks)


@register_samples(
    dynamic_mx_quant_with_dual_axis,
    settings={"codes": _ELEMENTS, **_RULES},
    values={"kind": BLOCK_KINDS, "aimed_at": (-1, -2)},
    shapes=[shape for shape in SHAPES if len(shape) > 1],
    large=LARGE,
)
def _both_axes(dtype: DType, rng: Rng, aimed_at: int, **choices: Any) -> list[Array]:
    return _blocks(dtype, rng, axis=aimed_at, **choices)


@register_samples(
    dynamic_dual_level_mx_quant,
    settings={"round_mode": ROUND_MODES},
    values={"aimed_at": (MX_BLOCK_SIZE, DUAL_LEVEL_BLOCK_SIZE), "kind": BLOCK_KINDS},
    shapes=[(9, 1100), (4, 1024), *SHAPES],
    large=LARGE,
)
def _two_levels(dtype: DType, rng: Rng, shape: Shape, kind: str, aimed_at: int) -> list[Array]:
    (x,) = _blocks(dtype, rng, shape, kind, block_size=aimed_at)
    if kind in ("ties", "boundaries"):
        # The outer scale is then a power of two, and leaves ties where they are.
        x[..., ::DUAL_LEVEL_BLOCK_SIZE] = 6 * 2**10
    return [x]


def fp4_elements(codes: DType, shape: Shape) -> Shape:
    """The shape of the elements in a tensor of codes, which are packed if they are uint8."""
    return with_length(shape, -1, shape[-1] * 2) if codes == UINT8 else shape


def stored_codes(rng: Rng, codes: DType, shape: Shape) -> Array:
    """Any codes, or any pairs of them."""
    if codes == UINT8:
        return mix(rng, shape, np.arange(256, dtype=UINT8))
    return sample_values(rng, codes, shape)


@register_samples(
    mx_dequant,
    settings={"packed": (False, True), **_BLOCKS, "dtype": (FLOAT32, *FLOATS)},
    values={"exponents": ("any", "modest", "ends")},
    shapes=SHAPES,
    large=LARGE,
    budget=32,
)
def _dequantize(codes: DType, rng: Rng, shape: Shape, exponents: str, **attrs: Any) -> list[Array]:
    elements = fp4_elements(codes, shape)
    axis = as_axis("axis", attrs.get("axis", -1), shape)
    scale_shape = blocked_shape(elements, axis, attrs.get("block_size", MX_BLOCK_SIZE))
    pools = {
        "modest": np.arange(100, 145, dtype=UINT8),
        "ends": np.array([0, 1, 2, 253, 254, 255], UINT8),
        "any": np.arange(256, dtype=UINT8),
    }
    chosen = pools.values() if exponents == "any" else [pools[exponents]]
    return [stored_codes(rng, codes, shape), mix(rng, scale_shape, *chosen).view(E8M0)]
