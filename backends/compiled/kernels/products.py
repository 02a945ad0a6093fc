"""`matmul`, `linear` and attention, as the matrices that `products` takes."""

from .... import ops
from ....ops.formats import BFLOAT16, FLOAT16, FLOAT32, FLOATS
from ....ops.layout import block_count
from ....registry import Layout, Spec
from ..codegen.launch import Run
from ..declaration import kernel
from ..nests import float_words, with_inner_axes
from ..nests.nest import broadcast_strides, merged_axes, run_nest
from ..products import product
from ..products.attention import Attention
from ..products.matrices import storage_of, transposed
from ..products.panels import PANEL_WIDTH, pairs_up
from ..products.planning import TERMS_PER_ELEMENT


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


@kernel(ops.attention, (FLOAT16, BFLOAT16, FLOAT32))
def attention(
    query: Layout,
    key: Layout,
    value: Layout,
    mask: Layout | None,
    *,
    scale: float,
    causal: bool,
    out: Spec,
) -> Run:
    layouts = [query, key, value, *([] if mask is None else [mask]), Layout(out.shape, out.dtype)]
    *batch, heads, queries, depth = query.shape
    key_heads, keys, width = value.shape[-3:]
    # The heads become two axes: the key's heads, and the query's heads that share each of those.
    sharing, strides = heads // key_heads, []
    for position, layout in enumerate(layouts):
        *outer, head, row, column = broadcast_strides(layout, query.ndim)
        by_head = (head, 0) if position in (1, 2) else (head * sharing, head)
        strides.append([*outer, *by_head, row, column])
    if queries == 1 and not causal:
        # One token would fill one lane, so the heads that share a key stand in for the queries.
        queries, sharing = sharing, 1
        for each in (strides[0], *strides[3:]):
            each[-2] = each[-3]
    leading = merged_axes((*batch, key_heads, sharing), [each[:-2] for each in strides])
    axes = [(*axis, 0) for axis in leading]
    axes.append((block_count(queries, PANEL_WIDTH), *[0] * len(layouts), PANEL_WIDTH))
    pairs = zip(layouts, strides, strict=True)
    storages = tuple([storage_of(layout.dtype, *each[-2:]) for layout, each in pairs])
    matrix_strides = [stride for each in strides for stride in each[-2:]]
    parameters = (*float_words(scale), queries, keys, depth, width, *matrix_strides)
    terms = out.size // max(width, 1) * keys * (depth + width)
    body = Attention(storages, causal, pairs_up(query.dtype, depth))
    return run_nest(body, layouts, axes, parameters, terms // TERMS_PER_ELEMENT)
