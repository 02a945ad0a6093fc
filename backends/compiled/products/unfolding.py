"""Between images and the matrix whose product with the weights is their convolution.

That matrix has a row for each channel and each element of the window. It has a column for each
image and each place of the window. It is many times the images' size, so it is made in pieces.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ....ops.convolution.windows import Window
from ....ops.layout import Shape, block_count
from ....registry import DType, Layout
from ..codegen.control import for_range, if_then
from ..codegen.launch import Run
from ..codegen.values import Value, constant, maximum, minimum
from ..nests.lines import Place
from ..nests.nest import Nest, run_nest
from ..nests.spans import NARROW, Cursor, Spacing, Span, each_partial_span, each_span, spacing_of

_PIECE_BYTES = 1 << 23


class Piece(NamedTuple):
    """Some images, and the rows of the window's places in them."""

    images: slice
    rows: slice
    matrix: Layout  # of shape [channels * window, images, rows, columns]


def pieces(x: Layout, window: Window, places: Shape) -> Iterator[Piece]:
    """Pieces that cover the matrix of a batch that is not empty."""
    (images, channels), (rows, columns) = x.shape[:2], places
    depth = channels * math.prod(window.size)
    most_rows = max(_PIECE_BYTES // max(depth * columns * x.dtype.itemsize, 1), 1)
    image_step = max(most_rows // rows, 1)
    row_step = block_count(rows, block_count(rows, most_rows))
    for image in range(0, images, image_step):
        for row in range(0, rows, row_step):
            counts = min(image_step, images - image), min(row_step, rows - row)
            matrix = Layout((depth, *counts, columns), x.dtype)
            yield Piece(slice(image, image + counts[0]), slice(row, row + counts[1]), matrix)


class _Side(NamedTuple):
    """How the window moves along the height or the width. `step` is x's stride in bytes."""

    length: Value
    step: Value
    places: Value
    size: Value
    stride: Value
    padding: Value
    dilation: Value

    def inside(self, tap: Value) -> tuple[Value, Value, Value]:
        """For one element of the window, the first place and the count of those where it meets
        the image, and the offset in bytes of what it meets first."""
        offset = tap * self.dilation - self.padding
        first, end = (
            minimum((maximum(edge - offset, 0) + self.stride - 1) // self.stride, self.places)
            for edge in (constant(0), self.length)
        )
        return first, end - first, (first * self.stride + offset) * self.step


@dataclass(frozen=True)
class Unfold:
    """A task copies one channel of one image to the matrix, or if it `folds`, adds it back."""

    dtype: DType
    spacing: Spacing
    folds: bool

    def emit(self, nest: Nest) -> None:
        tap_stride, *sides = nest.parameters
        down, across = _Side(*sides[: len(sides) // 2]), _Side(*sides[len(sides) // 2 :])
        with (
            nest.each_task() as task,
            for_range(0, down.size) as tap_row,
            for_range(0, across.size) as tap_column,
        ):
            image, matrix = task.arrays
            block = matrix.after((tap_row * across.size + tap_column) * tap_stride)
            first_row, rows, row_offset = down.inside(tap_row)
            first_column, columns, column_offset = across.inside(tap_column)
            if not self.folds:
                zero = constant(0, block.kind)
                places = down.places * across.places
                with if_then(rows * columns < places):
                    each_span(places, lambda span: span.store(Cursor(block), zero))
            with each_partial_span(columns, NARROW) as span, for_range(0, rows) as row:
                met = image.after(row_offset + column_offset + row * down.stride * down.step)
                line = block.at((first_row + row) * across.places + first_column)
                self._move(
                    span, Cursor(met, self.spacing, across.stride * across.step), Cursor(line)
                )

    def _move(self, span: Span, met: Cursor, line: Cursor) -> None:
        place = Place(span, (met, line), (self.dtype, self.dtype))
        if self.folds:
            place.write(0, place.read(0) + place.read(1))
        else:
            place.store(1, place.load(0).bits)


def unfolder(x: Layout, window: Window, piece: Piece, *, folds: bool = False) -> Run:
    """A function of the piece's images and of its matrix."""
    matrix, taps = piece.matrix, math.prod(window.size)
    images = Layout((matrix.shape[1], *x.shape[1:]), x.dtype, x.strides)
    padding = (window.padding[0] - piece.rows.start * window.stride[0], window.padding[1])
    sides = zip(
        x.shape[2:],
        x.strides[2:],
        matrix.shape[2:],
        *window._replace(padding=padding),
        strict=True,
    )
    parameters = [matrix.strides[0], *[number for side in sides for number in side]]
    axes = [
        (images.shape[0], x.strides[0], matrix.strides[1]),
        (x.shape[1], x.strides[1], taps * matrix.strides[0]),
    ]
    spacing = spacing_of(window.stride[1] * x.strides[3], x.dtype.itemsize)
    return run_nest(
        Unfold(x.dtype, spacing, folds), [images, matrix], axes, parameters, matrix.size
    )
