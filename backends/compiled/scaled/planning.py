"""Chooses how a product with quantized weights is computed. All arrays are contiguous."""

from typing import NamedTuple

from ....ops.formats import E4M3FN, E8M0, FLOAT32, UINT8
from ....ops.layout import block_count
from ....ops.scaled.codes import NIBBLES, codes_per_byte, scale_dtype, unsigned_offset
from ....registry import DType, Layout
from ..codegen.launch import Run
from ..nests.nest import Body, run_nest
from ..products.blocked import TERMS_PER_ELEMENT, task_rows_for
from ..products.packing import packer, unpacker
from ..products.panels import PANEL_DEPTH, multiplier, pairs_up
from .codes import HALF_STEP, STEP, Codes
from .few_rows import MOST_ROWS, MOST_TILE_ROWS, FewRows
from .frame import Sides
from .many_rows import Dequantize, ManyRows
from .rows import TASK_ROWS, Blocks

# A shift by this much leaves the first scale for every column.
_WHOLE_ROW = 62
# So many multiply-adds of the loop for few rows take as long as copying an element.
_TERMS_PER_ELEMENT = 8
# Beyond so many rows, bfloat16 dot products make up for the time that a panel takes to fill.
_MOST_ROWS_UNPAIRED = 12


class Weights(NamedTuple):
    """A quantized matrix. `shape` counts codes, however they are packed."""

    shape: tuple[int, int]
    block: tuple[int, int]
    code_dtype: DType
    stored: Layout
    scales: Layout
    zero_points: Layout | None = None


def scaled_product(x: Layout, weights: Weights, bias: Layout | None, result: Layout) -> Run:
    """A function of x, codes, scales, the tensor scale, zero points, the bias and the result.

    Any array may stand for one that is absent. No matrix is empty.
    """
    (rows, depth), outputs = x.shape, result.shape[1]
    codes, blocks = _describe(weights)
    unpack = unpacker(result.dtype, by_columns=False)
    sides = Sides(rows, x.dtype.itemsize, result.dtype.itemsize, _packer(bias), unpack)
    one = Layout((), FLOAT32)
    layouts = [x, weights.stored, weights.scales, one, weights.zero_points or one, bias or one]
    layouts, still = [*layouts, result], [0] * (len(layouts) + 1)
    panels, terms = block_count(outputs, TASK_ROWS), result.size * depth
    is_exact = _is_exact_in_bfloat16(weights)
    paired = pairs_up(x.dtype, depth) and (is_exact or codes.sharing == STEP)
    body: Body
    if rows <= (_MOST_ROWS_UNPAIRED if paired else MOST_ROWS):
        body = FewRows(codes, block_count(rows, block_count(rows, MOST_TILE_ROWS)))
        rest, axes, work = [_packer(x)], [(panels, *still, TASK_ROWS)], terms // _TERMS_PER_ELEMENT
    else:
        body, height = ManyRows(codes, paired, paired and not is_exact), task_rows_for(rows, panels)
        how = multiplier(x.dtype, x.strides[0], x.dtype.itemsize, paired)
        # A panel is the transpose of rows of words, whatever those hold.
        rest = [height, packer(FLOAT32, 4, 4 * PANEL_DEPTH), *how]
        axes = [(block_count(rows, height), *still, height, 0), (panels, *still, 0, TASK_ROWS)]
        work = terms // TERMS_PER_ELEMENT
    return run_nest(body, list(map(_as_bytes, layouts)), axes, [*blocks, *sides, *rest], work)


def dequantizer(x: Weights) -> Run:
    """A function of the codes of x, their scales, and the float32 matrix to store them in."""
    (codes, blocks), result = _describe(x), Layout(x.shape, FLOAT32)
    layouts = list(map(_as_bytes, (x.stored, x.scales, result)))
    axes = [(block_count(x.shape[0], TASK_ROWS), 0, 0, 0, TASK_ROWS)]
    return run_nest(Dequantize(codes), layouts, axes, blocks, result.size)


def _describe(weights: Weights) -> tuple[Codes, Blocks[int]]:
    (_, depth), (_, size) = weights.shape, weights.block
    if size >= depth:
        sharing, shift = STEP, _WHOLE_ROW
    elif size >= HALF_STEP and size.bit_count() == 1:
        sharing, shift = min(size, STEP), size.bit_length() - 1
    else:
        sharing, shift = 1, 0
    stored, zero_points = weights.stored.dtype, weights.zero_points
    dtype, offset = unsigned_offset(stored, weights.code_dtype)
    per_byte, ragged = codes_per_byte(stored, weights.code_dtype), depth % STEP != 0
    scales = Layout((), scale_dtype(weights.scales.dtype))
    counts = (block_count(depth, size), shift, scales.dtype.itemsize)
    return (
        Codes(dtype, per_byte, offset, zero_points is not None, sharing, ragged),
        Blocks(*weights.shape, *weights.block, *counts, _packer(scales), _packer(zero_points)),
    )


def _is_exact_in_bfloat16(weights: Weights) -> bool:
    """Whether a code times its scale has at most the 8 significant bits of bfloat16."""
    scales = scale_dtype(weights.scales.dtype)
    is_narrow = weights.code_dtype in NIBBLES and weights.zero_points is None
    return scales == E8M0 or (scales == E4M3FN and is_narrow)


def _packer(array: Layout | None) -> int:
    return 0 if array is None else packer(array.dtype, 0, array.dtype.itemsize)


def _as_bytes(array: Layout) -> Layout:
    """The loops take bytes, so that the dtypes of x and of the scales need no code of their own."""
    return Layout((array.size * array.dtype.itemsize,), UINT8)
