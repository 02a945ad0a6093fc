"""Cases for `scaled_matmul`: each format, with whole and short blocks, and few and many rows."""

from typing import Any

import numpy as np

from ...registry import Array, DType, register_samples
from ..dtype_groups import INT32
from ..formats import (
    BFLOAT16,
    E2M1,
    E4M3FN,
    E5M2,
    E8M0,
    E8M0_NAN,
    FLOAT16,
    FLOAT32,
    INT4,
    INT8,
    INTEGER_FORMATS,
    UINT4,
    UINT8,
    largest,
)
from ..layout import Shape, block_count, block_scale_shape
from ..products.samples import PRODUCT_KINDS, factors
from ..sampling.values import Rng
from . import scaled_matmul
from .codes import X_CODES, codes_per_byte, codes_per_element, scale_dtype


def _format(
    codes: DType, scales: DType, block: Shape, stored: DType | None = None, zeros: bool = False
) -> dict[str, Any]:
    return {
        "code_dtype": codes,
        "scales": scales,
        "block_size": block,
        "packed": stored is not None,
        "stored": codes if stored is None else stored,
        "zeros": zeros,
    }


_WHOLE_ROW = 1 << 20
_FORMATS = (
    _format(E2M1, E8M0, (1, 32), UINT8),
    _format(E4M3FN, FLOAT32, (128, 128)),
    _format(E2M1, E4M3FN, (1, 16), UINT8),
    _format(INT8, BFLOAT16, (1, _WHOLE_ROW)),
    _format(INT4, BFLOAT16, (1, 64), INT32),
    _format(UINT4, FLOAT16, (1, 32), UINT8, zeros=True),
    _format(E4M3FN, UINT8, (1, 32)),
    _format(E2M1, E8M0, (1, 32)),
    _format(E5M2, FLOAT32, (3, 24)),
)


def _codes(rng: Rng, dtype: DType, shape: Shape, kind: str) -> Array:
    if dtype in INTEGER_FORMATS:
        least, most = INTEGER_FORMATS[dtype].min, INTEGER_FORMATS[dtype].max
        return rng.integers(0 if kind == "positive" else least, most + 1, shape).astype(dtype)
    # Cubes of uniform numbers reach both the largest codes and the least.
    sizes = rng.uniform(0 if kind == "positive" else -1, 1, shape) ** 3
    return np.asarray((sizes * largest(dtype)).astype(dtype))


def _steps(rng: Rng, stored: DType, shape: Shape, codes: DType, kind: str) -> Array:
    peak = INTEGER_FORMATS[codes].max if codes in INTEGER_FORMATS else largest(codes)
    steps = (2 ** rng.uniform(-2, 1, shape) / peak).astype(scale_dtype(stored))
    if kind == "nan" and steps.size > 1:
        steps.flat[rng.integers(steps.size)] = np.uint8(E8M0_NAN).view(E8M0)
    return np.asarray(steps.view(stored))


def _stored(codes: Array, stored: DType) -> Array:
    if codes.shape[-1] % codes_per_element(stored, codes.dtype):
        raise ValueError("the rows can't be packed")
    bits = codes.view(UINT8)
    if codes_per_byte(stored, codes.dtype) == 2:
        bits = bits[..., ::2] & 15 | bits[..., 1::2] << 4
    return np.ascontiguousarray(bits ^ 0x88 if stored == INT32 else bits).view(stored)


@register_samples(
    scaled_matmul,
    settings={
        "format": _FORMATS,
        "extras": ("none", "bias", "groups", "counts"),
    },
    values={"kind": PRODUCT_KINDS},
    shapes=[
        {"shape": shape, "outputs": outputs}
        for shape, outputs in (
            ((4, 288), 131),
            ((1, 288), 67),
            ((35, 168), 50),
            ((2, 17, 64), 16),
            ((64,), 1),
            ((3, 0), 2),
            ((0, 32), 2),
        )
    ],
    large=[{"shape": (1, 65_536), "outputs": 3}, {"shape": (260, 2080), "outputs": 130}],
    budget=12,
)
def _layers(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    outputs: int,
    kind: str,
    extras: str,
    code_dtype: DType,
    scales: DType,
    block_size: tuple[int, int],
    stored: DType,
    zeros: bool,
) -> list[Any]:
    is_grouped = extras in ("groups", "counts") and len(shape) == 2
    groups = (3,) if is_grouped else ()
    matrix = (*groups, outputs, shape[-1])
    blocks = block_scale_shape(matrix, *block_size)
    x_scale = None
    if dtype in X_CODES:
        x = _codes(rng, dtype, shape, kind)
        columns = 1 if extras == "bias" else block_count(shape[-1], block_size[1])
        x_scale = _steps(rng, FLOAT32, (*shape[:-1], columns), dtype, "normal")
    else:
        x = factors(rng, dtype, shape, "normal" if kind == "nan" else kind)
    usual = FLOAT32 if dtype in X_CODES else dtype
    other = BFLOAT16 if usual == FLOAT32 else FLOAT32
    result = other if extras == "counts" else usual
    # The middle group is empty.
    first = min(shape[0], 1)
    entries = (first, 0, shape[0] - first) if extras == "counts" else (first, first, shape[0])
    return [
        x,
        _stored(_codes(rng, code_dtype, matrix, kind), stored),
        _steps(rng, scales, blocks, code_dtype, kind),
        rng.uniform(0.1, 1, groups).astype(FLOAT32) if scales == E4M3FN else None,
        _codes(rng, code_dtype, blocks, "normal") if zeros else None,
        factors(rng, result, (*groups, outputs), "normal") if extras != "none" else None,
        x_scale,
        np.array(entries, INT32) if is_grouped else None,
        {"group_list_type": int(extras == "counts"), "dtype": result},
    ]
