"""Attention, as a nest over the heads."""

from itertools import chain

from .... import ops
from ....ops.formats import BFLOAT16, FLOAT16, FLOAT32
from ....ops.layout import block_count
from ....registry import Layout, Spec
from ..codegen.launch import Run, float_words
from ..declaration import kernel
from ..loops.strides import broadcast_strides, merged_axes
from ..nests.nest import Body, run_nest
from ..nests.spans import spacing_of
from ..products.attention import plan_attention
from ..products.blocked import TERMS_PER_ELEMENT
from ..products.one_query import OneQuery
from ..products.panels import PANEL_WIDTH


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
    leading = merged_axes((*batch, key_heads, sharing), [each[:-2] for each in strides])
    axes = [(*axis, 0) for axis in leading]
    axes.append((block_count(queries, PANEL_WIDTH), *[0] * len(layouts), PANEL_WIDTH))
    matrices = [(each[-2], each[-1]) for each in strides]
    dtypes, size = [layout.dtype for layout in layouts], query.dtype.itemsize
    terms = out.size // max(width, 1) * keys * (depth + width)
    body: Body
    routines: list[int]
    if queries == 1 and all(across == size for _, across in matrices[:3]):
        masks = (
            None if mask is None else (mask.dtype, spacing_of(matrices[3][1], mask.dtype.itemsize))
        )
        body, routines, keys = OneQuery(query.dtype, masks), [], min(keys, 1) if causal else keys
    else:
        body, routines = plan_attention(dtypes, matrices, depth, causal)
    parameters = (*float_words(scale), queries, keys, depth, width, *chain(*matrices), *routines)
    return run_nest(body, layouts, axes, parameters, terms // TERMS_PER_ELEMENT)
