"""Convolution, as the product of the weights with images that are unfolded into a matrix."""

import math

import numpy as np

from .... import ops
from ....ops.arguments import Pair
from ....ops.convolution.windows import Window
from ....ops.formats import FLOATS
from ....registry import Array, Layout, Spec
from ..codegen.launch import Run
from ..declaration import kernel
from ..loops.strides import broadcast_strides, merged_axes
from ..nests import do_nothing
from ..nests.nest import run_nest
from ..products import product
from ..products.blocked import blocked_product
from ..products.depthwise import Depthwise
from ..products.planning import is_for_blas
from ..products.unfolding import pieces, unfolder
from ..products.windows import Sliding, supports_window

# With one channel to read, so few results would leave most of a tile of sums empty.
_FEW_OUTPUTS = 4


@kernel(ops.conv2d, FLOATS, supports=supports_window)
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
    sliding, result = Sliding(x, window, out.shape[2:]), Layout(out.shape, out.dtype)
    weights = Layout((groups, weight.shape[0] // groups, math.prod(weight.shape[1:])), x.dtype)
    if bias is not None:
        step = bias.strides[0]
        bias = Layout((*weights.shape[:2], 1), x.dtype, (step * weights.shape[1], step, 0))
    images, results = _by_group(x, groups), _by_group(result, groups)
    biases = [] if bias is None else [bias]
    is_pointwise = window[:3] == ((1, 1), (1, 1), (0, 0))
    if not weight.size or (is_pointwise and x.strides[2] == x.shape[3] * x.strides[3]):
        run = product(weights, images, bias, results)
    elif is_for_blas(results):
        run = _in_pieces(sliding, weights, bias, result)
    elif weight.shape[1] == 1 and weights.shape[1] <= _FEW_OUTPUTS:
        run = _depthwise(sliding, [weights, images, *biases, results])
    else:
        run = blocked_product([weights, images, *biases, results], images=sliding)
    return lambda x, weight, *others: run(np.ascontiguousarray(weight), x, *others)


def _by_group(images: Layout, groups: int) -> Layout:
    """Images as [images, groups, channels of a group, places], if their rows adjoin."""
    (count, channels, height, width), (image, channel, _, place) = images.shape, images.strides
    shape = (count, groups, channels // groups, height * width)
    return Layout(shape, images.dtype, (image, channel * shape[2], channel, place))


def _in_pieces(sliding: Sliding, weights: Layout, bias: Layout | None, result: Layout) -> Run:
    x, groups, steps = sliding.x, weights.shape[0], []
    for piece in pieces(*sliding):
        shape, strides = piece.matrix.shape, piece.matrix.strides
        by_image = Layout(shape[1::-1] + shape[2:], x.dtype, strides[1::-1] + strides[2:])
        part = Layout((shape[1], result.shape[1], *shape[2:]), x.dtype, result.strides)
        multiply = product(weights, _by_group(by_image, groups), bias, _by_group(part, groups))
        steps.append((piece, unfolder(x, sliding.window, piece), multiply))

    def run(weight: Array, x: Array, *others: Array) -> None:
        *bias, out = others
        for piece, unfold, multiply in steps:
            matrix = np.empty(piece.matrix.shape, x.dtype)
            unfold(x[piece.images], matrix)
            multiply(weight, matrix, *bias, out[piece.images, :, piece.rows])

    return run


def _depthwise(sliding: Sliding, layouts: list[Layout]) -> Run:
    result = layouts[-1]
    axes = merged_axes(result.shape[:3], [broadcast_strides(each, 4)[:3] for each in layouts])
    work = result.size * math.prod(sliding.window.size)
    body, layouts[1] = Depthwise(result.dtype, sliding.spacing), sliding.x
    return run_nest(body, layouts, axes or [(1, *[0] * len(layouts))], sliding.sides, work)
