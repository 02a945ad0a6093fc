"""Copies, and tensors that are made from numbers."""

from dataclasses import dataclass

import numpy as np

from .... import ops
from ....ops.dtype_groups import ALL_DTYPES, MODEL_DTYPES, NUMBERS
from ....ops.formats import FLOATS
from ....ops.layout import Shape
from ....registry import Array, DType, Layout, Spec
from ..codegen.launch import Run, float_words
from ..codegen.values import F64, I64
from ..declaration import kernel
from ..nests import Lines, Place, along_axis, copy_into, from_number


@kernel(ops.assign, ALL_DTYPES)
def copy(x: Layout) -> Run:
    return copy_into(x, Layout(x.shape, x.dtype))


def _view(x: Layout, shape: Shape, strides: Shape) -> Layout:
    return Layout(shape, x.dtype, [stride * x.strides[0] for stride in strides])


@kernel(ops.strided_copy, ALL_DTYPES)
def strided_copy(x: Layout, *, shape: Shape, strides: Shape, offset: int) -> Run:
    run = copy(_view(x, shape, strides))
    return lambda x, out: run(x[offset:], out)


@kernel(ops.strided_update, ALL_DTYPES)
def strided_update(x: Layout, values: Layout, *, strides: Shape, offset: int) -> Run:
    run = copy_into(values, _view(x, values.shape, strides))
    return lambda x, values: run(values, x[offset:])


@kernel(ops.concat, ALL_DTYPES)
def concat(xs: list[Layout], *, axis: int, out: Spec) -> Run:
    strides = Layout(out.shape, out.dtype).strides
    parts, start = [], 0
    for position, x in enumerate(xs):
        if x.size:
            parts.append((copy_into(x, Layout(x.shape, x.dtype, strides)), position, start))
            start += x.shape[axis] * strides[axis] // out.dtype.itemsize

    def run(*arrays: Array) -> None:
        flat = arrays[-1].ravel()
        for copy_part, position, start in parts:
            copy_part(arrays[position], flat[start:])

    return run


@kernel(ops.full, MODEL_DTYPES)
def full(*, shape: Shape, value: float, dtype: DType) -> Run:
    fill, element = copy_into(Layout((), dtype), Layout(shape, dtype)), np.array(value, dtype)
    return lambda out: fill(element, out)


@dataclass(frozen=True)
class Progression:
    """The parameters are the first number and the step."""

    def emit(self, lines: Lines) -> None:
        (dtype,) = lines.dtypes
        kind = F64 if dtype in FLOATS else I64
        start, step = (parameter.view(kind) for parameter in lines.parameters)

        def visit(place: Place) -> None:
            numbers = place.positions(I64).to(kind, signed=True) * step + start
            place.store(0, from_number(numbers, dtype))

        lines.each(visit, lanes=0)


@kernel(ops.arange, NUMBERS)
def arange(*, count: int, start: float, step: float, dtype: DType) -> Run:
    parameters = float_words(start, step) if dtype in FLOATS else (int(start), int(step))
    return along_axis(Progression(), [Layout((count,), dtype)], 0, parameters)
