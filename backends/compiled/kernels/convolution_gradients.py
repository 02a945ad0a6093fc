"""The two gradients of a convolution, by BLAS, in float32 or float64 and a piece at a time."""

import math

import numpy as np

from .... import ops
from ....ops.arguments import Pair
from ....ops.convolution.windows import Window
from ....ops.formats import FLOATS, working_dtype
from ....registry import Array, DType, Layout, Spec
from ..codegen.launch import Run
from ..declaration import kernel
from ..nests import do_nothing
from ..products.unfolding import Piece, pieces, unfolder
from ..products.windows import supports_window


def _piece_of(images: Array, piece: Piece, groups: int, dtype: DType) -> Array:
    """Images with an element for each place, as [groups, channels of a group, matrix columns]."""
    part = images[piece.images, :, piece.rows].swapaxes(0, 1).astype(dtype, order="C")
    return part.reshape(groups, len(part) // groups, math.prod(part.shape[1:]))


@kernel(ops.conv2d_transpose, FLOATS, supports=supports_window)
def conv2d_transpose(
    x: Layout,
    weight: Layout,
    bias: Layout | None,
    *,
    stride: Pair,
    padding: Pair,
    output_padding: Pair,
    dilation: Pair,
    groups: int,
    out: Spec,
) -> Run:
    if not out.size:
        return do_nothing
    window = Window((weight.shape[2], weight.shape[3]), stride, padding, dilation)
    sums = Layout(out.shape, working_dtype(x.dtype))
    grouped = (groups, weight.shape[0] // groups, math.prod(weight.shape[1:]))
    steps = [
        (piece, unfolder(sums, window, piece, folds=True))
        for piece in pieces(sums, window, x.shape[2:])
    ]

    @np.errstate(all="ignore")
    def run(x: Array, weight: Array, *others: Array) -> None:
        *bias, out = others
        total = out if out.dtype == sums.dtype else np.empty(sums.shape, sums.dtype)
        total[...] = bias[0].reshape(-1, 1, 1) if bias else 0
        weights = np.ascontiguousarray(weight, sums.dtype).reshape(grouped).mT
        for piece, fold in steps:
            matrix = np.matmul(weights, _piece_of(x, piece, groups, sums.dtype), order="C")
            fold(total[piece.images], matrix)
        out[...] = total

    return run


@kernel(ops.conv2d_weight_grad, FLOATS, supports=supports_window)
def conv2d_weight_grad(
    x: Layout,
    out_grad: Layout,
    *,
    kernel_size: Pair,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
    out: Spec,
) -> Run:
    if not out.size:
        return do_nothing
    window, wide = Window(kernel_size, stride, padding, dilation), working_dtype(x.dtype)
    grouped = (groups, out.shape[0] // groups, math.prod(out.shape[1:]))
    steps = [(piece, unfolder(x, window, piece)) for piece in pieces(x, window, out_grad.shape[2:])]

    @np.errstate(all="ignore")
    def run(x: Array, out_grad: Array, out: Array) -> None:
        total = np.zeros(grouped, wide)
        for piece, unfold in steps:
            matrix = np.empty(piece.matrix.shape, x.dtype)
            unfold(x[piece.images], matrix)
            columns = matrix.astype(wide, copy=False).reshape(groups, grouped[2], -1)
            total += _piece_of(out_grad, piece, groups, wide) @ columns.mT
        out[...] = total.reshape(out.shape)

    return run
