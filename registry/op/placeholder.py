"""Tensors without values, on which a decomposition is run to find out what it would call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ..core.spec import Layout, Spec
from .inference import Call
from .schema import Attrs, OpSchema

# Stands in for `infer`, and so learns of each call.
OnCall: TypeAlias = Callable[[OpSchema, Sequence[Layout | None], Attrs], Call]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Placeholder(Spec):
    """An op that is given one reports its call to `on_call` and returns more of them."""

    on_call: OnCall

    def __init__(self, spec: Spec, on_call: OnCall) -> None:
        super().__init__(spec.shape, spec.dtype)
        object.__setattr__(self, "on_call", on_call)

    def reshape(self, *shape: Any) -> "Placeholder":
        resolved = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return Placeholder(Spec(resolved, self.dtype), self.on_call)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A decomposition can't read values: it may only call ops and reshape")
