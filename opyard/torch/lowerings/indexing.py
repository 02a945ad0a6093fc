"""Reading and writing at the positions that integer tensors give."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run, run_in_place
from .checks import axis_of, decline_if, require, require_within, require_writable
from .masks import without_masks
from .operands import checked_number, is_number, number_of, operand
from .table import lowers

_INDEX_TYPES = (torch.int32, torch.int64)


def _checked(index: Tensor, size: int) -> Tensor:
    require(index.dtype in _INDEX_TYPES)
    require_within(index, 0, size)
    return index


def _wrapped(index: Tensor, size: int) -> Tensor:
    """An index that may count from the end, as one that doesn't."""
    require(index.dtype in _INDEX_TYPES)
    require_within(index, -size, size)
    return run(ops.wrap_index, index, size=size)


@lowers("embedding")
def embedding(weight: Tensor, index: Tensor, *_: Any) -> Tensor:
    require(weight.dim() == 2)
    return run(ops.gather, weight, _checked(index, weight.shape[0]), axis=0)


@lowers("index_select")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    require(index.dim() <= 1)
    decline_if(not x.dim(), "a 0-d tensor")
    axis = axis_of(x, dim)
    return run(ops.gather, x, _checked(index, x.shape[axis]).reshape(-1), axis=axis)


@lowers("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Tensor:
    return _scatter_slices("add", x.clone(), dim, index, source, alpha)


@lowers("index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _scatter_slices("assign", x.clone(), dim, index, source)


def _scatter_slices(
    reduce: str, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1
) -> Tensor:
    decline_if(not x.dim() or not source.dim(), "a 0-d tensor")
    require(index.dim() <= 1 and (reduce == "add" or index.dtype == torch.int64))
    require_writable(x, [index, source], same_allowed=False)
    axis = axis_of(x, dim)
    values = source if alpha == 1 else source * checked_number(alpha, x.dtype)
    positions = _checked(index, x.shape[axis]).reshape(-1)
    run_in_place(ops.scatter, x, positions, values, axis=axis, reduce=reduce)
    return x


lowers("index_add_")(partial(_scatter_slices, "add"))
lowers("index_copy_")(partial(_scatter_slices, "assign"))


@lowers("index_fill_.int_Scalar")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    decline_if(not x.dim(), "a 0-d tensor")
    require(index.dim() <= 1 and index.dtype == torch.int64)
    require_writable(x, [index], same_allowed=False)
    axis = axis_of(x, dim)
    shape = (*x.shape[:axis], index.numel(), *x.shape[axis + 1 :])
    values = operand(checked_number(value, x.dtype), x.dtype).expand(shape)
    run_in_place(ops.scatter, x, _wrapped(index, x.shape[axis]).reshape(-1), values, axis=axis)
    return x


lowers("index_fill.int_Scalar")(lambda x, *rest: index_fill(x.clone(), *rest))


def _cut_to(x: Tensor, shape: Sequence[int], axis: int | None = None) -> Tensor:
    """The corner of a tensor that an index of this shape reaches. `axis` is left whole."""
    return x[tuple(slice(None if k == axis else size) for k, size in enumerate(shape))]


@lowers("gather")
def gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    if not index.numel():
        return x.new_empty(index.shape)
    axis, (values, positions) = axis_of(x, dim), torch.atleast_1d(x, index)
    values, positions = (
        _cut_to(values, positions.shape, axis),
        _checked(positions, values.shape[axis]),
    )
    return run(ops.take_along_axis, values, positions, axis=axis).view(index.shape)


def _scatter(reduce: str, x: Tensor, dim: int, index: Tensor, source: Any) -> Tensor:
    axis = axis_of(x, dim)
    if not index.numel():
        return x
    require_writable(x, [index, source], same_allowed=False)
    if not isinstance(source, Tensor):
        source = operand(checked_number(source, x.dtype), x.dtype).expand(index.shape)
    target, positions, values = torch.atleast_1d(x, index, source)
    require(target.dim() == positions.dim() == values.dim())
    target, values = _cut_to(target, positions.shape, axis), _cut_to(values, positions.shape)
    positions = _checked(positions, target.shape[axis])
    run_in_place(ops.put_along_axis, target, positions, values, axis=axis, reduce=reduce)
    return x


lowers("scatter_.src", "scatter_.value")(partial(_scatter, "assign"))
lowers("scatter_add_")(partial(_scatter, "add"))
lowers("scatter.src", "scatter.value")(lambda x, *rest: _scatter("assign", x.clone(), *rest))
lowers("scatter_add")(lambda x, *rest: _scatter("add", x.clone(), *rest))


def _joined(x: Tensor, indices: Sequence[Tensor | None]) -> tuple[Tensor, int, int, Tensor]:
    """Advanced indexing as one index into the indexed axes, taken together.

    Returns a view of x with those axes side by side, the first and last of them, and the index.
    """
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    require(axes and len(indices) <= x.dim())
    joined = None
    for axis in axes:
        index = _wrapped(indices[axis], x.shape[axis])
        joined = index if joined is None else joined * x.shape[axis] + index
    if axes[-1] - axes[0] >= len(axes):
        return x.movedim(axes, list(range(len(axes)))), 0, len(axes) - 1, joined
    return x, axes[0], axes[-1], joined


@lowers("index.Tensor")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    if (integers := without_masks(x, indices)) is not None:
        return torch.ops.aten.index(x, integers)
    moved, first, last, positions = _joined(x, indices)
    return run(ops.gather, moved.flatten(first, last), positions, axis=first)


@lowers("_index_put_impl_")
def index_put(
    x: Tensor, indices: Sequence[Any], values: Any, accumulate: bool = False, unsafe: bool = False
) -> Tensor:
    require(not isinstance(values, Tensor) or values.dtype == x.dtype)
    require_writable(x, [values, *indices], same_allowed=False)
    if len(indices) == 1 and indices[0].dtype == torch.bool and not values.dim() and not accumulate:
        require(indices[0].shape == x.shape[: indices[0].dim()])
        return x.masked_fill_(indices[0][(...,) + (None,) * (x.dim() - indices[0].dim())], values)
    if (integers := without_masks(x, indices)) is not None:
        return torch.ops.aten.index_put_(x, integers, values, accumulate)
    moved, first, last, positions = _joined(x, indices)
    target = moved.flatten(first, last)
    shape = (*target.shape[:first], *positions.shape, *target.shape[first + 1 :])
    values = (operand(number_of(values), x.dtype) if is_number(values) else values).expand(shape)
    reduce = "add" if accumulate else "assign"
    run_in_place(ops.scatter, target, positions, values, axis=first, reduce=reduce)
    if target.untyped_storage() is not x.untyped_storage():
        moved.copy_(target.view(moved.shape))
    return x
