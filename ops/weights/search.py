"""The search for the scale that gives each block of a matrix its least error."""

from __future__ import annotations

from typing import Any, NamedTuple, Unpack

import numpy as np

from ...registry import DType, Placement, Spec, Tensor, as_dtype, define_op, dtype_name
from ..arguments import (
    as_dtype_among,
    as_integer,
    as_real,
    inferred,
    require_dtype,
    require_one_element,
)
from ..formats import (
    BFLOAT16,
    BLOCK_INPUTS,
    E2M1,
    E4M3FN,
    E8M0,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    NVFP4_MIN_BLOCK_SCALE,
    bits_dtype,
    largest,
)
from ..values import check_tensor_scale

SEARCH_CODES = (INT8, as_dtype("int4"), E4M3FN, E2M1)
# The least scale in each dtype. With these, the reciprocal of a step is finite.
LEAST_SCALES = {
    BFLOAT16: 2.0**-126,
    FLOAT16: 2.0**-24,
    E4M3FN: NVFP4_MIN_BLOCK_SCALE,
    E8M0: 2.0**-126,
}
# A block's terms are added in this many partial sums, so that vector code gives the same bits.
PARTIAL_SUMS = 16
_MOST_OFFSETS = 256
_LARGEST_OFFSET = 1 << 15


class SearchedScales(NamedTuple):
    """The best scale of each block, and the sum of the squared errors that it leaves."""

    scale: Tensor
    error: Tensor


def scale_code_range(scale_dtype: DType) -> tuple[int, int]:
    """The codes of the least and the largest scale. Those in between are scales in rising order."""
    ends = np.array([LEAST_SCALES[scale_dtype], largest(scale_dtype)]).astype(scale_dtype)
    low, high = ends.view(bits_dtype(scale_dtype)).tolist()
    return low, high


def _as_integers(name: str, values: Any, least: int, most: int | None = None) -> tuple[int, ...]:
    if not isinstance(values, tuple | list | range):
        raise TypeError(f"{name} must be a sequence of integers, not {values!r}")
    if not 1 <= len(values) <= _MOST_OFFSETS:
        raise ValueError(f"{name} must have 1 to {_MOST_OFFSETS} entries, not {len(values)}")
    return tuple(as_integer(name, value, least, most) for value in values)


def _scale_shape(x: Spec, block_size: tuple[int, ...]) -> tuple[int, ...]:
    if x.ndim != 2:
        raise ValueError(f"x must have 2 dimensions, not shape {x.shape}")
    if len(block_size) != 2:
        raise ValueError(f"block_size must be (rows, columns), not {block_size}")
    if any(length % size for length, size in zip(x.shape, block_size, strict=True)):
        raise ValueError(f"block_size {block_size} does not divide x of shape {x.shape}")
    return tuple(length // size for length, size in zip(x.shape, block_size, strict=True))


@define_op(literals=lambda name, known, attrs: FLOAT32 if name == "tensor_scale" else None)
def search_scales(
    x: Tensor,
    tensor_scale: Tensor | None = None,
    *,
    dst_type: Any,
    block_size: Any,
    scale_dtype: Any = "bfloat16",
    offsets: Any = (0,),
    power: int = 2,
    dst_type_max: float | None = None,
    **_: Unpack[Placement],
) -> SearchedScales:
    """Try several scales for each block of a matrix, as they will be stored, and keep the best.

    A block's first scale is the least value of `scale_dtype` that brings its largest magnitude
    within `dst_type_max`. Each candidate lies some number of representable values above or below
    that. A block that holds NaN or infinity gets NaN for its scale and its error.

    Args:
        x: A float16, bfloat16 or float32 matrix.
        tensor_scale: For float8_e4m3fn scales, a float32 factor of every scale, as in NVFP4.
        dst_type: The dtype of the codes: int8, int4, float8_e4m3fn or float4_e2m1fn.
        block_size: The (rows, columns) that share a scale. They must divide x's shape.
        scale_dtype: bfloat16, float16, float8_e4m3fn or float8_e8m0fnu.
        offsets: How far each candidate lies from the first scale. The earlier one wins a tie.
        power: 2, 3 or 4. The best scale has the least sum of errors raised to this power.
        dst_type_max: From 1 to 512. By default it is the largest value of `dst_type`.

    Returns:
        `(scale, error)`, with an entry for each block. `error` is the sum of the squared errors
        at that scale, as float64.
    """
    require_dtype("x", x, BLOCK_INPUTS)
    block_size = _as_integers("block_size", block_size, 1)
    scale_dtype = as_dtype_among("scale_dtype", scale_dtype, tuple(LEAST_SCALES))
    dst_type = as_dtype_among("dst_type", dst_type, SEARCH_CODES)
    top = largest(dst_type) if dst_type_max is None else dst_type_max
    checks = {}
    if tensor_scale is not None:
        if scale_dtype != E4M3FN:
            raise ValueError(
                f"tensor_scale needs scale_dtype float8_e4m3fn, not {dtype_name(scale_dtype)}"
            )
        require_dtype("tensor_scale", tensor_scale, (FLOAT32,))
        require_one_element("tensor_scale", tensor_scale)
        checks["tensor_scale"] = check_tensor_scale
    shape = _scale_shape(x, block_size)
    return inferred(
        SearchedScales(Spec(shape, scale_dtype), Spec(shape, FLOAT64)),
        checks,
        dst_type=dst_type,
        block_size=block_size,
        scale_dtype=scale_dtype,
        offsets=_as_integers("offsets", offsets, -_LARGEST_OFFSET, _LARGEST_OFFSET),
        power=as_integer("power", power, 2, 4),
        dst_type_max=float(np.float32(as_real("dst_type_max", top, 1, 512))),
    )
