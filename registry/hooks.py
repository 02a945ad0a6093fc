"""What an op may declare besides its signature: a decomposition, and a bound on its error."""

from collections.abc import Callable
from typing import Any

from .backend import Function
from .cache import drop_plans
from .schema import schema_of

decompositions: dict[str, Callable[..., Any]] = {}
error_bounds: dict[str, Callable[..., Any]] = {}


def register_decomposition(op: Any) -> Callable[[Function], Function]:
    """A decorator for a function that computes `op` by calling other ops.

    It takes the op's tensors and all of its attributes. It is first run on placeholders to find
    its parts, so of a tensor it may use only `shape`, `dtype`, `ndim`, `size` and `reshape`.
    """
    return _setter(decompositions, op)


def register_error_bound(op: Any) -> Callable[[Function], Function]:
    """A decorator for an op whose kernels may differ in their last bits, as sums do.

    The function takes the op's tensors as host arrays and all of its attributes, and returns the
    absolute error allowed in each output element. An op without one must match bit for bit.
    """
    return _setter(error_bounds, op)


def _setter(hooks: dict[str, Callable[..., Any]], op: Any) -> Callable[[Function], Function]:
    name = schema_of(op).name

    def register(function: Function) -> Function:
        hooks[name] = function
        drop_plans()
        return function

    return register
