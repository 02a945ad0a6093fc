"""Sums and maxima, in passes that each shorten one axis. Threads never change where they cut."""

import math
from dataclasses import dataclass

import numpy as np

from .... import ops
from ....ops.formats import FLOAT64, FLOATS, HEADROOM
from ....ops.layout import blocked_shape, split_shape
from ....registry import Array, DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import F64, Value
from ..declaration import kernel
from ..formats.encode import Encoding, encode
from ..loops import Blocks, Peak, Recipe, Sum, block_result, source, tiled
from ..loops.measures import Measure
from ..loops.tiling import NARROW_ROW, ROWS_FOLDED
from ..nests.reducing import ReductionAxis, in_fewest_axes, reduction_axes
from .grids import along_axis

# These two bound the additions that follow one another, and so the error of a float64 sum.
_FLOAT64_PER_PASS = 1 << 15
_ROWS_PER_PASS = 128
_ELEMENTS_PER_PASS = 1 << 18
_SHORTEST_PIECE = 1 << 14
_PIECES = 16
# Strided rows are gathered, and must fit in a window.
_FOLDED_BYTES = 1 << 18


@dataclass(frozen=True)
class Total(Recipe):
    """Stores each block's measure; a sum is first multiplied by the constant `copies`."""

    taken: Measure

    def measure(self) -> Measure:
        return self.taken

    def factors(self, blocks: Blocks) -> dict[str, Value]:
        bits = blocks.measured().bits
        if isinstance(self.taken, Sum):
            total = bits.view(F64) * blocks.constants["copies"]
            bits = encode(total, Encoding(blocks.dtypes["total"]))
        blocks.write("total", bits)
        return {}


def reduction(measure: Measure, x: Layout, axes: tuple[int, ...], dtype: DType) -> Run:
    """A function of `x` and a contiguous output of this dtype."""
    if x.size == 0:
        return lambda _, out: out.fill(0)
    listed = reduction_axes(x, axes)
    # An axis that is only broadcast need not be walked, however long it is.
    copies = math.prod(axis.size for axis in listed if axis.reduced and axis.stride == 0)
    walked = [axis for axis in listed if axis.stride or not axis.reduced]
    return _passes(measure, in_fewest_axes(walked), x.dtype, dtype, copies)


def _passes(
    measure: Measure, axes: list[ReductionAxis], given: DType, wanted: DType, copies: int
) -> Run:
    """Shorten the longest reduced axis, and then reduce what that leaves."""
    x = Layout([axis.size for axis in axes], given, [axis.stride for axis in axes])
    longest = max((k for k, axis in enumerate(axes) if axis.reduced), key=lambda k: x.shape[k])
    piece = _piece_length(x, longest)
    grid, shape = along_axis(x, x.shape, longest, piece), blocked_shape(x.shape, longest, piece)
    left = tuple(k for k, axis in enumerate(axes) if axis.reduced and shape[k] > 1)
    partial = Layout(shape, measure.dtype(given) if left else wanted)
    operands = [source("x", x), block_result("total", partial)]
    first = tiled(Total(measure), grid, operands, copies=copies)
    if not left:
        return first
    rest = reduction(Sum() if isinstance(measure, Sum) else measure, partial, left, wanted)
    size, dtype = partial.size, partial.dtype

    def run(x: Array, out: Array) -> None:
        partials = np.empty(size, dtype)
        first(x, partials)
        rest(partials, out)

    return run


def _piece_length(x: Layout, axis: int) -> int:
    """How much of an axis one pass reduces to a single entry."""
    _, _, inner = split_shape(x.shape, axis)
    if inner > 1:
        # Short rows need longer pieces to stream. Added eight at a time, 4096 stay within bounds.
        folds = min(_FOLDED_BYTES // (_ROWS_PER_PASS * inner * x.dtype.itemsize), ROWS_FOLDED)
        return _ROWS_PER_PASS * (folds if inner < NARROW_ROW else 1)
    # Long pieces stream best, but there must be enough of them for the threads to share.
    longest = _FLOAT64_PER_PASS if x.dtype == FLOAT64 or not x.contiguous else _ELEMENTS_PER_PASS
    return min(max(x.size // _PIECES >> 12 << 12, _SHORTEST_PIECE), longest)


@kernel(ops.abs_max, FLOATS)
def abs_max(x: Layout, *, axis: tuple[int, ...], keepdims: bool) -> Run:
    return reduction(Peak(), x, axis, x.dtype)


@kernel(ops.squared_l2_norm, FLOATS)
def squared_l2_norm(x: Layout, *, dtype: DType) -> Run:
    return reduction(Sum(squares=dtype), x, tuple(range(x.ndim)), dtype)


@kernel(ops.reduce_sum, FLOATS)
def reduce_sum(x: Layout, *, axis: tuple[int, ...], keepdims: bool, out: Spec) -> Run:
    plain = reduction(Sum(), x, axis, out.dtype)
    if x.dtype != FLOAT64:
        return plain

    def with_headroom_if_needed(values: Array, total: Array) -> None:
        """A partial sum of float64 can overflow where the whole does not."""
        plain(values, total)
        if math.isfinite(total.item()) if total.size == 1 else np.isfinite(total).all():
            return
        rescaled = np.empty_like(total)
        reduction(Sum(factor=1 / HEADROOM), x, axis, FLOAT64)(values, rescaled)
        with np.errstate(all="ignore"):
            np.copyto(total, rescaled * HEADROOM, where=~np.isfinite(total))

    return with_headroom_if_needed
