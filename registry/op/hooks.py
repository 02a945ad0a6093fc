"""What an op may declare besides its signature: a decomposition, and a bound on its error."""

import inspect
from collections.abc import Callable
from typing import Any

from ..core.cache import drop_plans
from ..core.errors import RegistrationError
from ..core.functions import Function
from ..core.origin import has_same_origin, source_of
from .schema import schema_of

decompositions: dict[str, Callable[..., Any]] = {}
error_bounds: dict[str, Callable[..., Any]] = {}


def register_decomposition(op: Any) -> Callable[[Function], Function]:
    """A decorator for a function that computes `op` by calling other ops.

    It takes the op's tensors and all of its attributes. It is first run on placeholders to find
    its parts, so of a tensor it may use only `shape`, `dtype`, `ndim`, `size` and `reshape`.
    """
    return _setter(decompositions, op, "decomposition")


def register_error_bound(op: Any) -> Callable[[Function], Function]:
    """A decorator for an op whose kernels may differ in their last bits, as sums do.

    The function takes the op's tensors as host arrays and all of its attributes, and returns the
    absolute error allowed in each output element. An op without one must match bit for bit.
    """
    return _setter(error_bounds, op, "error bound")


def _setter(
    hooks: dict[str, Callable[..., Any]], op: Any, kind: str
) -> Callable[[Function], Function]:
    schema = schema_of(op)
    name = schema.name

    def register(function: Function) -> Function:
        try:
            inspect.signature(function).bind(*schema.tensors, **schema.attrs)
        except TypeError as error:
            raise RegistrationError(
                f"{name}: its {kind} must take all of the op's tensors and attributes ({error})"
            ) from None
        if name in hooks and not has_same_origin(hooks[name], function):
            raise RegistrationError(f"{name}: it has its {kind} at {source_of(hooks[name])}")
        hooks[name] = function
        drop_plans()
        return function

    return register
