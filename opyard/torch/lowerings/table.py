"""The lowering of each ATen overload that has one."""

from collections.abc import Callable
from typing import TypeVar

from ..private import Kernel, Overload, overload

LOWERINGS: dict[Overload, Kernel] = {}

_Lowering = TypeVar("_Lowering", bound=Kernel)


def lowers(*names: str) -> Callable[[_Lowering], _Lowering]:
    """Make a function the lowering of overloads such as "add.Tensor".

    Their in-place and `out=` forms need none of their own.
    """

    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update(dict.fromkeys(map(overload, names), lowering))
        return lowering

    return register
