"""The matrix whose product with a convolution's weights is its result.

It has a row for each channel and each element of the window, which is called a *tap*. It has a
column for each place of the window. It is many times an image's size, so it is made in blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....ops.arguments import Pair
from ....ops.convolution.windows import Window
from ....ops.layout import Shape
from ....registry import DType, Layout
from ..codegen.control import Variable, for_range, if_then
from ..codegen.memory import Memory
from ..codegen.values import Value, constant, maximum, minimum
from ..loops.tiles import ceiling
from ..nests import Place
from ..nests.spans import NARROW, Cursor, Spacing, each_partial_span, each_span, spacing_of


def supports_window(*_: Layout | None, stride: Pair, padding: Pair, dilation: Pair) -> str | None:
    """A kernel's `supports`. With larger numbers, positions could overflow 64 bits."""
    is_modest = max(*stride, *padding, *dilation) < 1 << 31
    return None if is_modest else "the stride, the padding or the dilation is 2^31 or more"


class Side(NamedTuple):
    """How a window moves along the height or the width. `step` is the image's stride in bytes."""

    length: Value
    step: Value
    places: Value
    size: Value
    stride: Value
    padding: Value
    dilation: Value

    def inside(self, tap: Value) -> tuple[Value, Value]:
        """The first place at which a tap meets the image, and the place after the last."""
        start = self.padding - tap * self.dilation
        first, end = (
            minimum(ceiling(maximum(start + edge, 0), self.stride), self.places)
            for edge in (0, self.length)
        )
        return first, end

    def offset(self, tap: Value, place: Value) -> Value:
        """The bytes from the image's edge to what a tap meets."""
        return (place * self.stride + tap * self.dilation - self.padding) * self.step


class Sliding(NamedTuple):
    """Images, a window, and the number of its places down and across them."""

    x: Layout
    window: Window
    places: Shape

    @property
    def spacing(self) -> Spacing:
        """How far apart the elements lie that a tap meets at neighbouring places."""
        return spacing_of(self.window.stride[1] * self.x.strides[-1], self.x.dtype.itemsize)

    @property
    def sides(self) -> list[int]:
        """The parameters that `read_sides` reads."""
        sides = zip(self.x.shape[-2:], self.x.strides[-2:], self.places, *self.window, strict=True)
        return [number for side in sides for number in side]


def read_sides(parameters: Sequence[Value]) -> tuple[Side, Side]:
    """The sides, from the last of a nest's parameters."""
    count = len(Side._fields)
    return Side(*parameters[-2 * count : -count]), Side(*parameters[-count:])


class Block(NamedTuple):
    """Part of the matrix, and the memory that holds it, with rows `pitch` elements apart."""

    first_row: Value
    rows: Value
    first_column: Value
    columns: Value
    memory: Memory
    pitch: Value


@dataclass(frozen=True)
class Image:
    """One image in compiled code, and the window that slides over it."""

    memory: Memory
    dtype: DType
    spacing: Spacing
    channel_stride: Value
    down: Side
    across: Side

    def met(self, tap: tuple[Value, Value], row: Value, column: Value) -> Cursor:
        """What a tap meets in the first channel, at one place and at those to the right of it."""
        offset = self.down.offset(tap[0], row) + self.across.offset(tap[1], column)
        return Cursor(
            self.memory.after(offset), self.spacing, self.across.stride * self.across.step
        )

    def unfold(self, block: Block) -> None:
        """Copy the image into a block."""
        is_padded = (self.down.padding | self.across.padding).differs(0)
        with if_then(is_padded), for_range(0, block.rows) as row:
            line, zero = Cursor(block.memory.at(row * block.pitch)), constant(0, block.memory.kind)
            each_span(block.columns, lambda span: span.store(line, zero), NARROW)
        self._walk(block, lambda place: place.store(1, place.load(0).bits))

    def fold(self, block: Block) -> None:
        """Add each element of a block to the element of the image that it stands for."""
        self._walk(block, lambda place: place.write(0, place.read(0) + place.read(1)))

    def _walk(self, block: Block, visit: Callable[[Place], None]) -> None:
        """Visit the image and the block side by side. Channels are the innermost loop."""
        down, across = self.down, self.across
        taps, end_column = down.size * across.size, block.first_column + block.columns
        first_line, end_line = (
            block.first_column // across.places,
            ceiling(end_column, across.places),
        )
        with for_range(0, across.size) as tap_column:
            left, right = across.inside(tap_column)
            with for_range(0, down.size) as tap_row:
                top, bottom = down.inside(tap_row)
                tap = tap_row * across.size + tap_column
                channel = (block.first_row + taps - 1 - tap) // taps
                first_row = channel * taps + tap - block.first_row
                with for_range(maximum(top, first_line), minimum(bottom, end_line)) as line:
                    origin = block.first_column - line * across.places
                    first, end = maximum(left, origin), minimum(right, origin + block.columns)
                    met = self.met((tap_row, tap_column), line, constant(0))
                    with each_partial_span(end, NARROW, first) as span:
                        offset = Variable(channel * self.channel_stride)
                        with for_range(first_row, block.rows, taps) as row:
                            held = Cursor(block.memory.at(row * block.pitch - origin))
                            visit(Place(span, (met.after(offset.get()), held), [self.dtype] * 2))
                            offset.set(offset.get() + self.channel_stride)
