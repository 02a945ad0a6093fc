"""Whole pieces of a convolution's matrix, for BLAS to multiply. `windows.py` describes it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ....ops.convolution.windows import Window
from ....ops.layout import Shape, block_count
from ....registry import DType, Layout
from ..codegen.launch import Run
from ..codegen.values import minimum
from ..nests.nest import Nest, run_nest
from ..nests.spans import Spacing
from .windows import Block, Image, Sliding, read_sides

_CHANNELS_AT_ONCE = 8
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


@dataclass(frozen=True)
class Unfold:
    """A task copies some channels of one image to the matrix, or if it `folds`, adds them back."""

    dtype: DType
    spacing: Spacing
    folds: bool

    def emit(self, nest: Nest) -> None:
        depth, task_rows, first_column, columns, pitch, channel_stride, *_ = nest.parameters
        with nest.each_task() as task:
            (x, matrix), (first_row,) = task.arrays, task.counters
            image = Image(x, self.dtype, self.spacing, channel_stride, *read_sides(nest.parameters))
            rows = minimum(depth - first_row, task_rows)
            block = Block(first_row, rows, first_column, columns, matrix, pitch)
            (image.fold if self.folds else image.unfold)(block)


def unfolder(x: Layout, window: Window, piece: Piece, *, folds: bool = False) -> Run:
    """A function of the piece's images and of its matrix."""
    matrix, task_rows = piece.matrix, _CHANNELS_AT_ONCE * math.prod(window.size)
    depth, images, rows, columns = matrix.shape
    sliding = Sliding(x, window, (piece.rows.stop, columns))
    first_column, pitch = piece.rows.start * columns, images * rows * columns
    parameters = [depth, task_rows, first_column, rows * columns, pitch, x.strides[1]]
    axes = [
        (images, x.strides[0], matrix.strides[1], 0),
        (block_count(depth, task_rows), 0, task_rows * matrix.strides[0], task_rows),
    ]
    body = Unfold(x.dtype, sliding.spacing, folds)
    some_images = Layout((images, *x.shape[1:]), x.dtype, x.strides)
    return run_nest(body, [some_images, matrix], axes, parameters + sliding.sides, matrix.size)
