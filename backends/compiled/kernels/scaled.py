"""`scaled_matmul`, as one product of contiguous matrices for each group of rows."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from .... import ops
from ....ops.formats import FLOAT32
from ....ops.layout import block_scale_shape, group_edges
from ....ops.scaled.codes import X_DTYPES, x_block
from ....registry import Array, DType, Layout
from ..codegen.launch import Run
from ..declaration import kernel
from ..nests import do_nothing
from ..scaled import Weights, dequantizer, scaled_product

_ONE = np.ones((), FLOAT32)
_PLANS_PER_KERNEL = 256


@kernel(ops.scaled_matmul, X_DTYPES)
def scaled_matmul(
    x: Layout,
    w: Layout,
    w_scale: Layout,
    tensor_scale: Layout | None,
    zero_point: Layout | None,
    bias: Layout | None,
    x_scale: Layout | None,
    group_list: Layout | None,
    *,
    block_size: tuple[int, int],
    code_dtype: DType,
    group_list_type: int,
    dtype: DType,
    **_: Any,
) -> Run:
    rows, outputs, depth = math.prod(x.shape[:-1]), w.shape[-2], x.shape[-1]
    if not rows * outputs:
        return do_nothing
    blocks = block_scale_shape((outputs, depth), *block_size)
    weights = Weights(
        (outputs, depth),
        block_size,
        code_dtype,
        Layout(w.shape[-2:], w.dtype),
        Layout(blocks, w_scale.dtype),
        zero_point and Layout(blocks, zero_point.dtype),
    )

    @lru_cache(_PLANS_PER_KERNEL)
    def product(count: int) -> Run:
        if not depth:
            return _without_terms(bias is not None)
        left = Layout((count, depth), x.dtype if x_scale is None else FLOAT32)
        addends = bias and Layout((outputs,), dtype)
        return scaled_product(left, weights, addends, Layout((count, outputs), dtype))

    run = product(rows) if group_list is None else _by_groups(product, group_list_type)
    if zero_point is not None and zero_point.size == 1:
        run = _with_zero_points(run, (*w.shape[:-2], *blocks))
    if x_scale is not None:
        run = _with_x_decoded(run, x, x_scale, block_size[1])
    tensors = [x, w, w_scale, tensor_scale, zero_point, bias]
    return _with_every_array(run, tensors, [each for each in (x_scale, group_list) if each])


def _with_every_array(run: Run, usual: list[Layout | None], rare: list[Layout]) -> Run:
    """Calls `run` with contiguous arrays in fixed places.

    The usual ones come first, with 1 for any that is absent. Then comes the result, and then the
    rare ones from last to first, so that each wrapper finds its own at the end.
    """
    given = [each for each in (*usual, *rare) if each]
    places = iter(range(len(given)))
    first = [-1 if each is None else next(places) for each in usual]
    order = [*first, len(given), *reversed(list(places))]
    pick = itemgetter(*order)

    def run_in_place(*arrays: Array) -> None:
        run(*pick((*arrays, _ONE)))

    def run_on_copies(*arrays: Array) -> None:
        run_in_place(*map(np.ascontiguousarray, arrays[:-1]), arrays[-1])

    is_contiguous = all(each.strides == Layout(each.shape, each.dtype).strides for each in given)
    return run_in_place if is_contiguous else run_on_copies


def _with_x_decoded(run: Run, x: Layout, x_scale: Layout, columns: int) -> Run:
    """The scales of x come as the last array."""
    shape = (math.prod(x.shape[:-1]), x.shape[-1])
    block = (shape[0] if x_scale.size == 1 else 1, x_block(x, x_scale, columns))
    decode = dequantizer(Weights(shape, block, x.dtype, x, x_scale)) if x.size else do_nothing

    def run_on_floats(codes: Array, *others: Array) -> None:
        values = np.empty(shape, FLOAT32)
        decode(codes, others[-1], values)
        run(values, *others[:-1])

    return run_on_floats


def _with_zero_points(run: Run, shape: tuple[int, ...]) -> Run:
    """Repeats a single zero point for each block."""

    def run_with_copies(*arrays: Array) -> None:
        run(*arrays[:4], np.broadcast_to(arrays[4].reshape(()), shape).copy(), *arrays[5:])

    return run_with_copies


def _by_groups(product: Callable[[int], Run], group_list_type: int) -> Run:
    def run(x: Array, *arrays: Array) -> None:
        *stacks, result, group_list = arrays
        # A single element serves every group.
        counts = [1 if each.size == 1 else group_list.size for each in stacks]
        stacks = [each.reshape(n, each.size // n) for each, n in zip(stacks, counts, strict=True)]
        edges = group_edges(group_list, group_list_type).tolist()
        for group, (start, stop) in enumerate(pairwise(edges)):
            if stop > start:
                own = [each[group % len(each)] for each in stacks]
                product(stop - start)(x[start:stop], *own, result[start:stop])

    return run


def _without_terms(has_bias: bool) -> Run:
    def fill(*arrays: Array) -> None:
        arrays[-1][...] = arrays[-2] if has_bias else 0

    return fill
