"""How a window slides over the last two axes of an image, for convolution and pooling."""

from typing import Any, NamedTuple

from ..arguments import Pair, as_pair
from ..layout import Shape


class Window(NamedTuple):
    """Each field holds a number for the height and one for the width."""

    size: Pair
    stride: Pair
    padding: Pair
    dilation: Pair

    @property
    def span(self) -> Pair:
        """How many elements lie from the window's first one to its last."""
        (height, width), (down, across) = self.size, self.dilation
        return down * (height - 1) + 1, across * (width - 1) + 1

    def padded(self, image: Shape) -> Pair:
        """The height and width of an image of this shape, with the padding on both sides."""
        return image[-2] + 2 * self.padding[0], image[-1] + 2 * self.padding[1]

    def positions(self, image: Shape) -> Pair:
        """In how many places the whole window fits on the padded image."""
        (height, width), span = self.padded(image), self.span
        if height < span[0] or width < span[1]:
            raise ValueError(f"the window spans {span}, but the padded image is {(height, width)}")
        return (height - span[0]) // self.stride[0] + 1, (width - span[1]) // self.stride[1] + 1

    def covered(self, positions: Shape, extra: Pair) -> Pair:
        """The padded image that the window covers in this many places, with `extra` left over."""
        (rows, columns), (down, across), span = positions[-2:], self.stride, self.span
        return (rows - 1) * down + span[0] + extra[0], (columns - 1) * across + span[1] + extra[1]

    def attrs(self) -> dict[str, Any]:
        """The attributes of an op, but for the window's size."""
        return {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}


def as_window(size: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    """The window that an op's attributes describe."""
    return Window(
        as_pair("kernel_size", size, 1),
        as_pair("stride", stride, 1),
        as_pair("padding", padding, 0),
        as_pair("dilation", dilation, 1),
    )
