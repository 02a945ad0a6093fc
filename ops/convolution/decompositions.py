"""The convolutions as one `matmul` each, on a copy of the image with a column for each window."""

from ...registry import Tensor, as_strided
from ..arguments import Pair
from ..elementwise.conversion import in_dtype, widened
from ..elementwise.table import add
from ..indexing import scatter
from ..movement import assign, strided_update
from ..movement.filling import arange, full
from ..products import matmul, matmul_with_bias
from ..views import dense_strides, narrow
from .windows import Window


def _padded(x: Tensor, window: Window) -> Tensor:
    if window.padding == (0, 0):
        return x
    shape = (*x.shape[:2], *window.padded(x.shape))
    strides = dense_strides(shape)
    zeros = full(shape=(shape[0] * strides[0],), value=0, dtype=x.dtype)
    offset = window.padding[0] * shape[3] + window.padding[1]
    return strided_update(zeros, x, strides=strides, offset=offset).reshape(shape)


def _windows(x: Tensor, window: Window) -> Tensor:
    """A view of shape [N, C, height, width, rows, columns] of all that the window meets."""
    images = _padded(x, window)
    *outer, down, across = images.strides
    shape = (*x.shape[:2], *window.size, *window.positions(x.shape))
    within = down * window.dilation[0], across * window.dilation[1]
    between = down * window.stride[0], across * window.stride[1]
    return as_strided(images, shape, (*outer, *within, *between))


def conv2d(x: Tensor, weight: Tensor, bias: Tensor, *, groups: int, **attrs: Pair) -> Tensor:
    """The decomposition of `ops.conv2d`."""
    window = Window(weight.shape[2:], **attrs)
    count, outputs = x.shape[0], weight.shape[0]
    rows, columns = window.positions(x.shape)
    depth = weight.shape[1] * window.size[0] * window.size[1]
    result = matmul_with_bias(
        weight.reshape((groups, outputs // groups, depth)),
        _windows(x, window).reshape((count, groups, depth, rows * columns)),
        None if bias is None else bias.reshape((groups, outputs // groups, 1)),
        transpose_y=False,
    )
    return result.reshape((count, outputs, rows, columns))


def conv2d_weight_grad(
    x: Tensor, out_grad: Tensor, *, kernel_size: Pair, groups: int, **attrs: Pair
) -> Tensor:
    """The decomposition of `ops.conv2d_weight_grad`."""
    count, outputs, rows, columns = out_grad.shape
    channels, terms = x.shape[1] // groups, count * rows * columns
    windows = _windows(x, Window(kernel_size, **attrs)).transpose(1, 2, 3, 0, 4, 5)
    result = matmul(
        out_grad.transpose(1, 0, 2, 3).reshape((groups, outputs // groups, terms)),
        windows.reshape((groups, channels * kernel_size[0] * kernel_size[1], terms)),
        transpose_y=True,
    )
    return result.reshape((outputs, channels, *kernel_size))


def _places(window: Window, positions: Pair, width: int) -> Tensor:
    """For [height, width, rows, columns], the place in a flat, padded image of this width."""

    def grid(size: Pair, steps: Pair) -> Tensor:
        down = arange(count=size[0], step=steps[0] * width).reshape((size[0], 1))
        return add(down, arange(count=size[1], step=steps[1]))

    within = grid(window.size, window.dilation).reshape((*window.size, 1, 1))
    return add(within, grid(positions, window.stride))


def conv2d_transpose(
    x: Tensor, weight: Tensor, bias: Tensor, *, output_padding: Pair, groups: int, **attrs: Pair
) -> Tensor:
    """The decomposition of `ops.conv2d_transpose`. Overlapping windows are added by `scatter`."""
    window = Window(weight.shape[2:], **attrs)
    count, channels, rows, columns = x.shape
    outputs = weight.shape[1] * groups
    products = matmul(
        widened(weight).reshape((groups, channels // groups, weight.size // channels)),
        widened(x).reshape((count, groups, channels // groups, rows * columns)),
        transpose_x=True,
    )
    height, width = window.covered(x.shape, output_padding)
    places = _places(window, (rows, columns), width)
    zeros = full(shape=(count * outputs, height * width), value=0, dtype=products.dtype)
    values = products.reshape((count * outputs, *places.shape))
    images = scatter(zeros, places, values, axis=1, reduce="add")
    images = images.reshape((count, outputs, height, width))
    for axis, cut in zip((2, 3), window.padding, strict=True):
        images = narrow(images, axis, cut, images.shape[axis] - 2 * cut)
    result = assign(images) if bias is None else add(images, widened(bias).reshape((outputs, 1, 1)))
    return in_dtype(result, x.dtype)
