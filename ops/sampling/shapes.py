"""Shapes at which kernels go wrong."""

from collections.abc import Iterable
from typing import Any

from ..layout import Shape

# Ragged on every axis, and with room for every tie of an 8-bit format.
ROOMY = (5, 23, 43)

SHAPES: tuple[Shape, ...] = (
    ROOMY,
    (32, 128),
    (37, 131),
    (1024,),
    (4099,),
    (257,),
    (127,),
    (33,),
    (7,),
    (1,),
    (),
    (1, 19),
    (19, 1),
    (6, 6),
    (2, 3, 4, 5),
    (2, 3, 1, 4, 5),
    (0,),
    (3, 0, 2),
)

# Past a 16-bit index: whole tiles, one long axis, many rows. Then past 2^20, where work is split.
LARGE: tuple[Shape, ...] = ((512, 256), (70_001,), (66_001, 3), (1031, 1021))
# For the model ops, which are many: one shape past a 16-bit index, and large enough to be split.
LONG: tuple[Shape, ...] = ((3, 90_001),)


def broadcasts(pairs: Iterable[tuple[Shape, Shape]]) -> list[dict[str, Any]]:
    """The choices `shape` and `y_shape`, for the two sides of an op."""
    return [{"shape": x, "y_shape": y} for x, y in pairs]


BROADCASTS = broadcasts(
    [
        *((shape, shape) for shape in (ROOMY, (32, 128), (4099,), (127,), (7,), (1,), (), (0,))),
        ((2, 3, 4, 5), (2, 3, 4, 5)),
        ((3, 0, 2), (3, 0, 2)),
        ((9, 35), (35,)),
        ((35,), (9, 35)),
        ((9, 35), (9, 1)),
        ((6, 1), (6, 6)),
        ((17, 1), (1, 17)),
        ((4, 5, 6), (4, 1, 6)),
        ((3, 1, 5, 1), (4, 1, 6)),
        ((2, 1, 2, 1, 2, 1, 3), (2, 1, 2, 1, 2, 1)),
        ((67,), ()),
        ((67,), (1, 1)),
        ((), (67,)),
        ((1,), (3, 11)),
        ((1, 5), (0, 1)),
    ]
)

LARGE_BROADCASTS = broadcasts(
    [
        ((512, 256), (512, 256)),
        ((66_001, 1), (3,)),
        ((2, 70_001), (70_001,)),
        ((1031, 1021), (1031, 1021)),
    ]
)

LONG_BROADCASTS = broadcasts([((3, 90_001), (90_001,))])
