"""The convolutions, as matrix products with images that are unfolded a piece at a time."""

import math

import numpy as np

from .... import ops
from ....ops.arguments import Pair
from ....ops.convolution.windows import Window
from ....ops.formats import FLOATS, working_dtype
from ....registry import Array, DType, Layout, Spec
from ....registry.core.float_mode import default_float_mode
from ....registry.tensor.allocation import allocator
from ..codegen.launch import Run
from ..declaration import kernel
from ..nests import do_nothing
from ..products import product
from ..products.unfolding import Piece, pieces, unfolder


def _by_group(groups: int, images: int, rows: int, columns: int, like: Layout) -> Layout:
    """Images whose axes are those of `like`, as [images, groups, channels of a group, places]."""
    image, channel, _, place = like.strides
    shape = (images, groups, rows // groups, columns)
    return Layout(shape, like.dtype, (image, channel * shape[2], channel, place))


@kernel(ops.conv2d, FLOATS)
def conv2d(
    x: Layout,
    weight: Layout,
    bias: Layout | None,
    *,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
    out: Spec,
) -> Run:
    if not out.size:
        return do_nothing
    window = Window((weight.shape[2], weight.shape[3]), stride, padding, dilation)
    result, outputs = Layout(out.shape, out.dtype), weight.shape[0]
    weights = Layout((groups, outputs // groups, math.prod(weight.shape[1:])), x.dtype)
    if bias is not None:
        step = bias.strides[0]
        bias = Layout((*weights.shape[:2], 1), x.dtype, (step * weights.shape[1], step, 0))

    def multiplier(source: Layout) -> Run:
        """The product with unfolded images, which are [images, depth, rows, columns]."""
        images, depth, places = *source.shape[:2], math.prod(source.shape[2:])
        right = _by_group(groups, images, depth, places, source)
        return product(weights, right, bias, _by_group(groups, images, outputs, places, result))

    if window[:3] == ((1, 1), (1, 1), (0, 0)) and x.strides[2] == x.shape[3] * x.strides[3]:
        multiply_all = multiplier(x)
        return lambda x, weight, *others: multiply_all(np.ascontiguousarray(weight), x, *others)

    steps = [
        (piece, allocator(piece.matrix), unfolder(x, window, piece), multiplier(_by_image(piece)))
        for piece in pieces(x, window, out.shape[2:])
    ]

    def run(x: Array, weight: Array, *others: Array) -> None:
        weight, (*bias, out) = np.ascontiguousarray(weight), others
        for piece, allocate, unfold, multiply in steps:
            matrix = allocate()
            unfold(x[piece.images], matrix)
            multiply(weight, matrix, *bias, out[piece.images, :, piece.rows])

    return run


def _by_image(piece: Piece) -> Layout:
    shape, strides = piece.matrix.shape, piece.matrix.strides
    return Layout(shape[1::-1] + shape[2:], piece.matrix.dtype, strides[1::-1] + strides[2:])


def _piece_of(images: Array, piece: Piece, groups: int, dtype: DType) -> Array:
    """Images with an element for each place, as [groups, channels of a group, matrix columns]."""
    part = images[piece.images, :, piece.rows].swapaxes(0, 1).astype(dtype, order="C")
    return part.reshape(groups, len(part) // groups, math.prod(part.shape[1:]))


@kernel(ops.conv2d_transpose, FLOATS)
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

    @default_float_mode()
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


@kernel(ops.conv2d_weight_grad, FLOATS)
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

    @default_float_mode()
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
