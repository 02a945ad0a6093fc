"""The inner loops of a product: the rows of a matrix times a panel, with the sums in registers."""

from ....ops.formats import BFLOAT16, FLOAT32
from ....registry import DType
from ..codegen.control import Variable, for_range, if_then
from ..codegen.cpu import CPU
from ..codegen.memory import Memory
from ..codegen.values import F32, I32, Value, call, constant, minimum, where, word
from ..maths import multiply_add
from ..nests.spans import Spacing
from .matrices import LANES, Matrix, pack

# A tile of sums takes three quarters of the registers.
_VECTORS = 3
TILE_ROWS = CPU.vector_registers // 4
PANEL_WIDTH = _VECTORS * LANES
# The most rows of a panel, which then stays in the second-level cache.
PANEL_DEPTH = 1024
# The float32 elements that `multiply` needs, to convert a tile of 16-bit rows.
STAGING_SIZE = (PANEL_DEPTH + LANES) * LANES


def pairs_up(dtype: DType, depth: int) -> bool:
    """Whether a sum of this length can use the instruction that takes two bfloat16 at a time."""
    return CPU.dots_bfloat16 and dtype == BFLOAT16 and depth % 2 == 0


def multiply(
    left: Matrix,
    panel: Memory,
    width: Value,
    sums: Memory,
    adds: Value,
    staging: Memory,
    paired: bool,
) -> None:
    """Store `left @ panel` in `sums`, or add it to them if `adds`.

    Both have rows of PANEL_WIDTH, of which `width` columns matter. Whole tiles are written.
    """
    depth = (left.columns + 1) >> 1 if paired else left.columns
    with for_range(0, left.rows, TILE_ROWS) as first:
        tile = left.some_rows(first, TILE_ROWS)
        rows, step = _as_words(tile, staging, paired)
        for vectors in range(1, _VECTORS + 1):
            with if_then(((width + LANES - 1) // LANES).equals(vectors)):
                totals = _multiply_tile(tile, rows, step, panel, depth, vectors, paired)
                for (row, column), total in totals.items():
                    at = (first + row) * PANEL_WIDTH + column * LANES
                    sums.store(at, where(adds, sums.load(at, LANES), 0) + total.get())


def _as_words(tile: Matrix, staging: Memory, paired: bool) -> tuple[list[Memory], Value]:
    """Each row as float32 or as pairs of bfloat16, and the bytes from one word to the next."""
    is_row_major = tile.storage.columns is Spacing.ADJACENT
    if tile.storage.dtype == FLOAT32 or (paired and is_row_major):
        rows = [tile.row(k).memory.view(F32) for k in range(TILE_ROWS)]
        return rows, word(4) if is_row_major else tile.column_stride
    last = tile.rows - 1
    if is_row_major:
        pitch = PANEL_DEPTH + LANES
        pack(tile, staging, pitch)
        return [staging.at(minimum(last, k) * pitch) for k in range(TILE_ROWS)], word(4)
    pack(tile.transposed(), staging, LANES, paired=paired)
    return [staging.at(k) for k in range(TILE_ROWS)], word(4 * LANES)


def _multiply_tile(
    tile: Matrix,
    rows: list[Memory],
    step: Value,
    panel: Memory,
    depth: Value,
    vectors: int,
    paired: bool,
) -> dict[tuple[int, int], Variable]:
    places = [(row, column) for row in range(TILE_ROWS) for column in range(vectors)]
    totals = {place: Variable(constant(0, F32, LANES)) for place in places}
    with for_range(0, depth) as k:
        if tile.storage.columns is Spacing.ADJACENT:
            # Weights come from memory, so each step asks for a little of the next tile.
            later = tile.memory.after(tile.row_stride * (k % TILE_ROWS + TILE_ROWS))
            later.prefetch(k * (2 if paired else 1))
        columns = [panel.load(k * PANEL_WIDTH + column * LANES, LANES) for column in range(vectors)]
        for row, memory in enumerate(rows):
            factor = memory.after(k * step).load().repeat(LANES)
            for column, values in enumerate(columns):
                total = totals[row, column]
                total.set((_add_pairs if paired else multiply_add)(factor, values, total.get()))
    return totals


def _add_pairs(first: Value, second: Value, total: Value) -> Value:
    pairs = (each.view(I32) for each in (first, second))
    return call("llvm.x86.avx512bf16.dpbf16ps.512", total.code.type, total, *pairs)
