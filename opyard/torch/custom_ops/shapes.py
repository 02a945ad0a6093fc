"""The shapes of each op's results, in sizes that may be symbols.

opyard's own inference needs numbers, with which `torch.compile` would compile once for each shape.
"""

from collections.abc import Callable, Sequence
from typing import Any

Shape = Sequence[Any]


def _in_blocks(shape: Shape, axis: int, size: int) -> Shape:
    sizes = list(shape)
    sizes[axis] = (sizes[axis] + size - 1) // size
    return sizes


def _codes(shape: Shape, packed: bool) -> Shape:
    return _in_blocks(shape, -1, 2) if packed else shape


def _like_input(shape: Shape, *_: Any, packed: bool = False, **__: Any) -> list[Shape]:
    return [[*shape[:-1], shape[-1] * 2] if packed else shape]


def _block(x: Shape, *, row_block_size: int, col_block_size: int, **_: Any) -> list[Shape]:
    return [x, _in_blocks(_in_blocks(x, -2, row_block_size), -1, col_block_size)]


def _grouped(
    x: Shape, groups: Shape, *, row_block_size: int, col_block_size: int, **_: Any
) -> list[Shape]:
    *batch, rows, columns = _in_blocks(x, -1, col_block_size)
    return [x, [*batch, rows // row_block_size + groups[0], columns]]


def _mx(x: Shape, *, axis: int, block_size: int, packed: bool, **_: Any) -> list[Shape]:
    return [_codes(x, packed), _in_blocks(x, axis, block_size)]


def _dual_axis(x: Shape, **_: Any) -> list[Shape]:
    return [x, _in_blocks(x, -1, 32), x, _in_blocks(x, -2, 32)]


def _dual_level(x: Shape, **_: Any) -> list[Shape]:
    return [x, _in_blocks(x, -1, 512), _in_blocks(x, -1, 32)]


def _nvfp4(x: Shape, *_: Any, packed: bool) -> list[Shape]:
    return [_codes(x, packed), _in_blocks(x, -1, 16), []]


def _trained(x: Shape, *_: Any, quant_axis: int | None, **__: Any) -> list[Shape]:
    statistic = [1] if quant_axis in (None, -1) else [x[quant_axis or 0]]
    return [x, statistic, statistic, [1]]


# Each rule takes the shapes of the op's tensors, and all of its attributes.
RESULT_SHAPES: dict[str, Callable[..., list[Shape]]] = {
    "cast": _like_input,
    "quantize_linear": _like_input,
    "quantize_linear_train": _trained,
    "dequantize_linear": _like_input,
    "quantize_affine": _like_input,
    "dequantize_affine": _like_input,
    "dynamic_block_quant": _block,
    "grouped_dynamic_block_quant": _grouped,
    "block_dequant": _like_input,
    "dynamic_mx_quant": _mx,
    "dynamic_mx_quant_with_dual_axis": _dual_axis,
    "dynamic_dual_level_mx_quant": _dual_level,
    "mx_dequant": _like_input,
    "nvfp4_quant": _nvfp4,
    "nvfp4_dequant": _like_input,
}
