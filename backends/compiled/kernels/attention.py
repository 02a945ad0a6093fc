"""Attention, as a nest over the heads."""

from .... import ops
from ....ops.formats import BFLOAT16, FLOAT16, FLOAT32
from ....ops.layout import block_count
from ....registry import Layout, Spec
from ..codegen.launch import Run
from ..declaration import kernel
from ..nests import float_words
from ..nests.nest import Body, broadcast_strides, merged_axes, run_nest
from ..nests.spans import Spacing
from ..products.attention import Attention
from ..products.matrices import storage_of
from ..products.one_query import OneQuery
from ..products.panels import PANEL_WIDTH, pairs_up
from ..products.planning import TERMS_PER_ELEMENT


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
    pairs = zip(layouts, strides, strict=True)
    storages = tuple([storage_of(layout.dtype, *each[-2:]) for layout, each in pairs])
    matrix_strides = [stride for each in strides for stride in each[-2:]]
    body: Body = Attention(storages, causal, pairs_up(query.dtype, depth))
    terms = out.size // max(width, 1) * keys * (depth + width)
    if queries == 1 and all(each.columns is Spacing.ADJACENT for each in storages[:3]):
        body, keys = OneQuery(storages), min(keys, 1) if causal else keys
    parameters = (*float_words(scale), queries, keys, depth, width, *matrix_strides)
    return run_nest(body, layouts, axes, parameters, terms // TERMS_PER_ELEMENT)
