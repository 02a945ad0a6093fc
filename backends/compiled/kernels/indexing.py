"""Gathers and scatters. An index is clamped, so none reaches out of bounds even if it changes.

Each op walks the shape of the values that it reads or writes. Along the axes of that shape that
the index fills, x has a stride of 0, and the index moves it instead.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from .... import ops
from ....ops.dtype_groups import ALL_DTYPES
from ....ops.formats import BOOL
from ....registry import Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import I64, intrinsic
from ..declaration import kernel
from ..nests import (
    Lines,
    Place,
    along_rows,
    as_bits,
    axes_of,
    do_nothing,
    from_number,
    to_number,
    with_inner_axes,
)
from ..nests.spans import Cursor, Spacing

Action: TypeAlias = Literal["take", "assign", "add"]

_X, _INDEX, _VALUES = range(3)


@dataclass(frozen=True)
class Indexed:
    """The parameters are the stride of x's indexed axis, and the last place along it."""

    action: Action

    def emit(self, lines: Lines) -> None:
        stride, last = lines.parameters
        x, index, values = lines.cursors

        def moved(place: Place) -> list[Cursor]:
            position = intrinsic("umin", place.load(_INDEX).bits.to(I64), last)
            return [x.after(position * stride), index, values]

        if index.spacing is Spacing.REPEATED and x.spacing is not Spacing.REPEATED:
            replace(lines, cursors=moved(lines.start)).each(self._move)
        else:
            lines.each(lambda place: self._move(replace(place, cursors=moved(place))), lanes=1)

    def _move(self, place: Place) -> None:
        if self.action == "take":
            place.store(_VALUES, place.load(_X).bits)
        elif self.action == "assign":
            place.store(_X, place.load(_VALUES).bits)
        else:
            old, new, dtype = (
                to_number(place.load(_X)),
                to_number(place.load(_VALUES)),
                place.dtypes[_X],
            )
            place.store(_X, from_number(old | new if dtype == BOOL else old + new, dtype))


def _indexed(action: Action, x: Layout, index: Layout, values: Layout, axis: int) -> Run:
    """`index` broadcasts to the values. Writes are made in order, so the last duplicate wins."""
    if not x.size:
        return do_nothing
    if action != "add":
        x, values = as_bits(x), as_bits(values)
    indexed_axes = values.ndim - x.ndim + 1
    strides = (*x.strides[:axis], *[0] * indexed_axes, *x.strides[axis + 1 :])
    axes = axes_of([Layout(values.shape, x.dtype, strides), index, values], values.shape)
    parameters = (x.strides[axis], x.shape[axis] - 1)
    layouts = [x, index, values]
    return along_rows(Indexed(action), layouts, axes, parameters, in_order=action != "take")


@kernel(ops.gather, ALL_DTYPES)
def gather(x: Layout, index: Layout, *, axis: int, out: Spec) -> Run:
    return _indexed(
        "take", x, with_inner_axes(index, x.ndim - axis - 1), Layout(out.shape, out.dtype), axis
    )


@kernel(ops.scatter, ALL_DTYPES)
def scatter(x: Layout, index: Layout, values: Layout, *, axis: int, reduce: Action) -> Run:
    return _indexed(reduce, x, with_inner_axes(index, x.ndim - axis - 1), values, axis)


@kernel(ops.take_along_axis, ALL_DTYPES)
def take_along_axis(x: Layout, index: Layout, *, axis: int) -> Run:
    return _indexed("take", x, index, Layout(index.shape, x.dtype), axis)


@kernel(ops.put_along_axis, ALL_DTYPES)
def put_along_axis(x: Layout, index: Layout, values: Layout, *, axis: int, reduce: Action) -> Run:
    return _indexed(reduce, x, index, values, axis)
