"""Cases for block quantization, with and without groups."""

from typing import Any

import numpy as np

from ...registry import Array, DType, register_samples
from ..arguments import as_dst_type
from ..formats import BLOCK_CODES, FLOAT32, FLOATS, INT8, largest
from ..layout import Shape, block_scale_shape, row_blocks
from ..sampling.grids import grid_of
from ..sampling.peaks import BLOCK_KINDS, edges_of, peaked_blocks
from ..sampling.scales import SCALE_KINDS, scale_values
from ..sampling.values import Rng, mix, sample_values, sometimes
from . import block_dequant, dynamic_block_quant, grouped_dynamic_block_quant

_CODES = (
    *({"dst_type": codes} for codes in BLOCK_CODES),
    {"dst_type": "hifloat8", "round_mode": "hybrid"},
    *({"dst_type": "hifloat8", "dst_type_max": most} for most in (15.0, 224.0, 0.3)),
)
_BLOCK_SIZES = {
    "row_block_size": (1, 128, 2, 7, 32, 64, 256, 512),
    "col_block_size": (128, 64, 5, 1, 32, 192, 256),
}
_QUANTIZE = {"codes": _CODES, **_BLOCK_SIZES, "min_scale": (0.0, 0.3, 1000.0, 0.0, 2.0**20)}
_GROUPINGS = ("uneven", "empty", "single", "aligned", "many")
_LIST_DTYPES = tuple(map(np.dtype, ("i4", "i8", "i1", "i2", "u1", "u2", "u4", "u8")))
_SHAPES: tuple[Shape, ...] = (
    (45, 263),
    (256, 128),
    (301, 70),
    (530, 9),
    (3, 37, 131),
    (2, 130, 64),
    (4, 1030),
    (5, 7),
    (1, 300),
    (140, 1),
    (1, 1),
    (0, 4),
    (3, 0),
    (0, 5, 6),
)
_LARGE: tuple[dict[str, Any], ...] = (
    {"shape": (512, 256)},
    {"shape": (1031, 1021), "row_block_size": 128, "col_block_size": 128},
    {"shape": (66_001, 3), "row_block_size": 1, "col_block_size": 128},
    {"shape": (2, 66_001), "row_block_size": 1, "col_block_size": 128},
)
_LARGEST_BLOCKS = {
    "shape": (520, 260),
    "row_block_size": 512,
    "col_block_size": 256,
    "kind": "last",
}
# Blocks that are wider or taller than one pass of a kernel, with each peak at the very end.
_LONG_BLOCKS = [
    {"shape": shape, "row_block_size": height, "col_block_size": width, "kind": "last"}
    for shape, height, width in (((3, 1100), 1, 512), ((2, 8300), 1, 4128), ((2100, 3), 1040, 64))
]
# More groups than a kernel's table may have room for.
_MANY_GROUPS = {"shape": (1100, 5), "grouping": "each row", "row_block_size": 1}
# Their running total doesn't fit the list's own dtype.
_COUNTS_THAT_WRAP = {
    "shape": (301, 9),
    "grouping": "many",
    "group_list_type": 1,
    "list_dtype": INT8,
}


def _group_list(rng: Rng, rows: int, row_block_size: int, choices: dict[str, Any]) -> Array:
    cuts = {
        "uneven": rng.integers(rows + 1, size=3),
        "empty": np.array([0, *rng.integers(rows + 1, size=2).repeat(2), rows]),
        "single": np.zeros(0, np.int64),
        "aligned": rng.integers(rows // row_block_size + 1, size=2) * row_block_size,
        "many": rng.integers(rows + 1, size=70),
        "each row": np.arange(1, rows),
    }[choices["grouping"]]
    ends = np.append(np.sort(cuts), rows)
    entries = np.diff(ends, prepend=0) if choices["group_list_type"] else ends
    fits = entries.max() <= largest(choices["list_dtype"])
    return entries.astype(choices["list_dtype"] if fits else np.int32)


def _block_sizes(choices: dict[str, Any]) -> tuple[int, int]:
    return choices["row_block_size"], choices["col_block_size"]


def _quantize(dtype: DType, rng: Rng, shape: Shape, kind: str, **choices: Any) -> list[Any]:
    height, width = _block_sizes(choices)
    rows = shape[-2]
    groups = _group_list(rng, rows, height, choices) if "grouping" in choices else None
    edges = edges_of(shape, {len(shape) - 1: width})
    edges[-2] = row_blocks(rows, height, groups, choices.get("group_list_type", 0)).edges
    codes = as_dst_type(choices["dst_type"], BLOCK_CODES)
    grid = grid_of(codes)._replace(top=choices["dst_type_max"] or largest(codes))
    x = peaked_blocks(rng, dtype, edges, kind, grid)
    return [x] if groups is None else [x, groups]


register_samples(
    dynamic_block_quant,
    settings=_QUANTIZE,
    values={"kind": BLOCK_KINDS},
    shapes=_SHAPES,
    large=(*_LARGE, _LARGEST_BLOCKS, *_LONG_BLOCKS),
    budget=40,
)(_quantize)
register_samples(
    grouped_dynamic_block_quant,
    settings={**_QUANTIZE, "group_list_type": (0, 1), "list_dtype": _LIST_DTYPES},
    values={"kind": BLOCK_KINDS, "grouping": _GROUPINGS},
    shapes=_SHAPES,
    large=(
        *_LARGE,
        *({**each, "grouping": "single"} for each in (_LARGEST_BLOCKS, *_LONG_BLOCKS)),
        _COUNTS_THAT_WRAP,
        _MANY_GROUPS,
    ),
    budget=40,
)(_quantize)


def _stored_scales(rng: Rng, dtype: DType, shape: Shape, kind: str) -> Array:
    """Scales as a quantizer leaves them: "spoilt" ones include those of NaN and infinite blocks."""
    if kind != "spoilt":
        return scale_values(rng, dtype, shape, kind)
    spoilt = mix(rng, shape, np.array([np.nan, np.inf, 0], dtype))
    return np.where(sometimes(rng, shape, 2), spoilt, scale_values(rng, dtype, shape, "usual"))


@register_samples(
    block_dequant,
    settings={
        **_BLOCK_SIZES,
        "grouping": (None, None, *_GROUPINGS),
        "group_list_type": (0, 1),
        "list_dtype": _LIST_DTYPES,
        "scale_dtype": (FLOAT32, *FLOATS),
        "dtype": (FLOAT32, *FLOATS),
    },
    values={"scales": (*SCALE_KINDS, "spoilt"), "kind": ("mixed", "finite")},
    shapes=_SHAPES,
    large=(
        *_LARGE,
        *({**each, "kind": "finite"} for each in _LONG_BLOCKS),
        _COUNTS_THAT_WRAP,
        _MANY_GROUPS,
    ),
)
def _dequantize(codes: DType, rng: Rng, shape: Shape, kind: str, **choices: Any) -> list[Any]:
    height, width = _block_sizes(choices)
    groups = _group_list(rng, shape[-2], height, choices) if choices["grouping"] else None
    scale_shape = block_scale_shape(shape, height, width, None if groups is None else groups.size)
    scale = _stored_scales(rng, choices["scale_dtype"], scale_shape, choices["scales"])
    return [sample_values(rng, codes, shape, kind), scale, groups]
