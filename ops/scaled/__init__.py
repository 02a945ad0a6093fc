"""The product with quantized weights, which are never decoded as a whole."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from ...registry import DType, Placement, Spec, Tensor, define_op, dtype_name
from ..arguments import (
    as_dtype_among,
    as_flag,
    as_integer,
    as_pair,
    inferred,
    require_dtype,
    require_one_element,
    require_rank,
    require_shape,
)
from ..dtype_groups import INT32
from ..formats import BLOCK_INPUTS, FLOAT32, INT8, INTEGER_FORMATS, INTEGERS
from ..layout import Shape, block_count, block_scale_shape
from ..values import group_list_check
from .codes import SCALES, X_CODES, code_dtype_of, codes_per_element


def _literals(name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]) -> DType | None:
    if name in ("w_scale", "tensor_scale", "x_scale"):
        return FLOAT32
    if name == "zero_point" and "w" in known:
        return INT8 if attrs.get("packed") else known["w"].dtype
    return None


@define_op(literals=_literals)
def scaled_matmul(
    x: Tensor,
    w: Tensor,
    w_scale: Tensor,
    tensor_scale: Tensor | None = None,
    zero_point: Tensor | None = None,
    bias: Tensor | None = None,
    x_scale: Tensor | None = None,
    group_list: Tensor | None = None,
    *,
    block_size: Any,
    packed: bool = False,
    code_dtype: Any = None,
    group_list_type: int = 0,
    dtype: Any = None,
    **_: Unpack[Placement],
) -> Tensor:
    """`x @ ((w - zero_point) * w_scale * tensor_scale).T + bias`, summed in float32.

    Args:
        x: float16, bfloat16 or float32, of shape [..., K]. With `x_scale` it holds codes of
            float8_e4m3fn, float8_e5m2 or int8.
        w: Codes of shape [N, K]: floats of 8, 6 or 4 bits, or integers of 8 or 4.
        w_scale: One step for each block, of shape [ceil(N / rows), ceil(K / columns)], from which
            the axes of length 1 may be left out. It is a float of 16 bits or more, float8_e4m3fn
            or float8_e8m0fnu. uint8 holds the bits of float8_e8m0fnu, as checkpoints do.
        tensor_scale: A float32 factor for the whole matrix, as `nvfp4_quant` returns it.
        zero_point: For integer codes. It has one element, or the shape of `w_scale`.
        bias: Of shape [N], in the result's dtype.
        x_scale: The steps of x: one element, one for each row ([..., 1]), or one for each block
            of columns ([..., ceil(K / columns)]).
        group_list: G integers that divide the rows of an x of shape [M, K] among experts. `w`,
            `w_scale`, `tensor_scale`, `zero_point` and `bias` then have a first axis of G.
        block_size: The (rows, columns) of `w` that share a scale. Edge blocks may be short.
        packed: Whether an element of `w` holds several codes, the first in the lowest bits.
            uint8 holds two. int32 is compressed-tensors' word of integers, each of which is
            stored plus half of its range.
        code_dtype: What packed codes are. In uint8: float4_e2m1fn (the default), int4 or uint4.
            In int32: int4 (the default) or int8.
        group_list_type: 0 if the list holds cumulative end rows, 1 if it holds counts.
        dtype: The result's dtype. By default it is x's, or float32 if x holds codes.
    """
    if x_scale is None:
        require_dtype("x without x_scale", x, BLOCK_INPUTS)
    else:
        require_dtype("x with x_scale", x, X_CODES)
    require_rank("x", x, 1)
    packed = as_flag("packed", packed)
    codes = code_dtype_of(w, packed, code_dtype)
    group_list_type = as_integer("group_list_type", group_list_type, 0, 1)
    groups = _groups(x, group_list)
    _require_weight_shape(x, w, groups, codes_per_element(w.dtype, codes))
    outputs, depth = w.shape[-2], x.shape[-1]
    if not isinstance(block_size, tuple | list) or len(block_size) != 2:
        raise ValueError(f"block_size must be (rows, columns), such as (1, 32), not {block_size!r}")
    rows, columns = as_pair("block_size", block_size, 1)
    block = (min(rows, max(outputs, 1)), min(columns, max(depth, 1)))
    _require_scales(w_scale, (*groups, outputs, depth), block, block_size)
    if tensor_scale is not None:
        _require_tensor_scale(tensor_scale, groups)
    if zero_point is not None:
        _require_zero_point(zero_point, w, w_scale, codes)
    if x_scale is not None:
        _require_x_scale(x_scale, x, block[1])
    if dtype is None:
        dtype = x.dtype if x_scale is None else FLOAT32
    dtype = as_dtype_among("dtype", dtype, BLOCK_INPUTS)
    if bias is not None:
        require_dtype("bias", bias, (dtype,))
        require_shape("bias", bias, (*groups, outputs), "one element for each output")
    return inferred(
        Spec((*x.shape[:-1], outputs), dtype),
        {"group_list": group_list_check(x.shape[0], group_list_type)} if groups else {},
        block_size=block,
        packed=packed,
        code_dtype=codes,
        group_list_type=group_list_type,
        dtype=dtype,
    )


def _groups(x: Spec, group_list: Spec | None) -> Shape:
    """The axis of experts, which is empty without a list."""
    if group_list is None:
        return ()
    require_dtype("group_list", group_list, [each for each in INTEGERS if each.kind in "iu"])
    if group_list.ndim != 1 or group_list.size == 0:
        raise ValueError(f"group_list must list one or more groups, not shape {group_list.shape}")
    if x.ndim != 2:
        raise ValueError(f"x must have shape [M, K] with a group_list, not {x.shape}")
    return group_list.shape


def _require_weight_shape(x: Spec, w: Spec, groups: Shape, per_element: int) -> None:
    depth = x.shape[-1]
    if depth % per_element:
        raise ValueError(
            f"each element of w packs {per_element} codes, but x of shape {x.shape} "
            f"has rows of {depth}"
        )
    if w.ndim < 2 or w.shape != (*groups, w.shape[-2], depth // per_element):
        wanted = ", ".join(map(str, (*groups, "N", depth // per_element)))
        hint = "; a stack of matrices needs a group_list" if w.ndim == 3 and not groups else ""
        if not hint and per_element == 1 and w.ndim and 2 * w.shape[-1] == depth:
            hint = "; if a byte holds two codes, pass packed=True"
        raise ValueError(
            f"w must have shape ({wanted}) for x of shape {x.shape}, not {w.shape}{hint}"
        )


def _require_scales(w_scale: Spec, shape: Shape, block: tuple[int, int], given: Any) -> None:
    require_dtype("w_scale", w_scale, SCALES)
    wanted = block_scale_shape(shape, *block)
    lengths = iter(wanted)
    is_shortened = w_scale.size == Spec(wanted, FLOAT32).size and all(
        length in lengths for length in w_scale.shape
    )
    if not (is_shortened or w_scale.size == 1 == max(wanted) == min(wanted)):
        reason = f"for weights of shape {shape} with block_size={given}"
        require_shape("w_scale", w_scale, wanted, reason)


def _require_tensor_scale(tensor_scale: Spec, groups: Shape) -> None:
    require_dtype("tensor_scale", tensor_scale, (FLOAT32,))
    if not groups:
        require_one_element("tensor_scale", tensor_scale)
    elif tensor_scale.size != 1:
        require_shape("tensor_scale", tensor_scale, groups, "one element for each group")


def _require_zero_point(zero_point: Spec, w: Spec, w_scale: Spec, codes: DType) -> None:
    if codes not in INTEGER_FORMATS:
        raise ValueError(f"zero_point needs integer codes, not {dtype_name(codes)}")
    # Checkpoints and PyTorch keep the zero points of 4-bit codes in int8.
    is_narrow = INTEGER_FORMATS[codes].bits < 8 or w.dtype == INT32
    allowed = dict.fromkeys((codes, INT8) if is_narrow else (codes,))
    require_dtype("zero_point", zero_point, tuple(allowed))
    if zero_point.size != 1:
        require_shape("zero_point", zero_point, w_scale.shape, "like w_scale")


def _require_x_scale(x_scale: Spec, x: Spec, columns: int) -> None:
    require_dtype("x_scale", x_scale, SCALES)
    if x_scale.size != 1 and x_scale.shape != (*x.shape[:-1], 1):
        shape = (*x.shape[:-1], block_count(x.shape[-1], columns))
        reason = f"for blocks of {columns} columns, unless it has one element for each row"
        require_shape("x_scale", x_scale, shape, reason)


from . import decomposition, formula  # noqa: E402, F401
