"""`matmul` and `linear`, as the matrices that `products` takes."""

from .... import ops
from ....ops.formats import FLOATS
from ....registry import Layout, Spec
from ..codegen.launch import Run
from ..declaration import kernel
from ..loops.strides import merged_axes
from ..nests import with_inner_axes
from ..products import product
from ..products.matrices import transposed


def _as_row(vector: Layout) -> Layout:
    return Layout((1, *vector.shape), vector.dtype, (0, *vector.strides))


def _by_one_matrix(x: Layout, matrix: Layout, bias: Layout | None) -> Run:
    """All the rows of x meet the same matrix, so they make one product where strides allow."""
    sizes, strides = zip(*merged_axes(x.shape[:-1], [x.strides[:-1]]) or [(1, 0)], strict=True)
    rows = Layout((*sizes, x.shape[-1]), x.dtype, (*strides, x.strides[-1]))
    return product(rows, matrix, bias, Layout((*sizes, matrix.shape[-1]), x.dtype))


@kernel(ops.linear, FLOATS)
def linear(x: Layout, weight: Layout, bias: Layout | None) -> Run:
    return _by_one_matrix(x, transposed(weight), None if bias is None else _as_row(bias))


@kernel(ops.matmul, FLOATS)
def matmul(x: Layout, y: Layout, *, transpose_x: bool, transpose_y: bool, out: Spec) -> Run:
    x, y = transposed(x) if transpose_x else x, transposed(y) if transpose_y else y
    if y.ndim <= 2:
        return _by_one_matrix(x, with_inner_axes(y, 2 - y.ndim), None)
    if x.ndim > 1:
        return product(x, y, None, Layout(out.shape, out.dtype))
    return product(_as_row(x), y, None, Layout((*out.shape[:-1], 1, out.shape[-1]), out.dtype))
