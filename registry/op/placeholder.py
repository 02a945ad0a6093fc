"""Tensors without values, on which a decomposition is run to find out what it would call."""

from typing import Any, NoReturn

from ..core.spec import Layout, Spec
from ..core.strides import reshaped, resolved_shape, transposed


class Placeholder(Layout):
    """An op that is given one reports its call, runs nothing, and returns more of them."""

    def reshape(self, *shape: Any) -> "Placeholder":
        resolved = resolved_shape(self.shape, shape)
        return placeholder_for(reshaped(self, resolved) or Spec(resolved, self.dtype))

    def transpose(self, *axes: Any) -> "Placeholder":
        return placeholder_for(transposed(self, axes))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A decomposition can't read values: it may only call ops and make views")


def placeholder_for(spec: Spec) -> Placeholder:
    return Placeholder(spec.shape, spec.dtype, getattr(spec, "strides", None))
