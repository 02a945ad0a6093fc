"""What an op may declare besides its signature: a decomposition, and what bounds its error."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..core.cache import drop_plans
from ..core.errors import RegistrationError
from ..core.functions import Function
from ..core.origin import has_same_origin, source_of
from .catalog import schema_of

# These tables are keyed on the op's full name.
decompositions: dict[str, Callable[..., Any]] = {}
error_bounds: dict[str, Callable[..., Any]] = {}
summations: dict[str, Callable[..., Any]] = {}


@dataclass
class ViewOps:
    """The full names of the ops that read and write a view, where a runtime can't."""

    read: str = ""
    write: str = ""


view_ops = ViewOps()


def declare_view_ops(read: str, write: str) -> None:
    """Name the ops that copy a view out of its whole buffer, and into it."""
    view_ops.read, view_ops.write = read, write


def register_decomposition(op: Any) -> Callable[[Function], Function]:
    """A decorator for a function that computes `op` by calling other ops.

    It takes the op's tensors and all of its attributes. It is first run on placeholders to find
    its parts, so of a tensor it may use only `shape`, `dtype`, `ndim`, `size`, `strides`,
    `reshape`, `transpose` and `as_strided`. For an in-place op it returns the new values.
    """
    return _setter(decompositions, op, "decomposition")


def register_error_bound(op: Any) -> Callable[[Function], Function]:
    """A decorator for an op whose kernels may differ in their last bits, as sums do.

    The function takes the op's tensors as host arrays and all of its attributes, and returns the
    absolute error allowed in each output element. An op without one must match bit for bit.
    """
    return _setter(error_bounds, op, "error bound")


def register_summation(op: Any) -> Callable[[Function], Function]:
    """A decorator for an op that adds terms up, so that a kernel may declare its accumulator.

    The function takes what an error bound takes. It returns how many terms go into one element at
    most, and for each output element the sum of its terms' magnitudes.
    """
    return _setter(summations, op, "summation")


def decomposition_of(op: Any) -> Callable[..., Any] | None:
    """The function that computes the op from other ops; None for a primitive op."""
    return decompositions.get(schema_of(op).full_name)


def error_bound_of(op: Any) -> Callable[..., Any] | None:
    """The function that gives the op's allowed error; None for an exact op."""
    return error_bounds.get(schema_of(op).full_name)


def _setter(
    hooks: dict[str, Callable[..., Any]], op: Any, kind: str
) -> Callable[[Function], Function]:
    schema = schema_of(op)

    def register(function: Function) -> Function:
        try:
            inspect.signature(function).bind(*schema.tensors, **schema.attrs)
        except TypeError as error:
            raise RegistrationError(
                f"{schema.name}: its {kind} must take all of the op's tensors and attributes "
                f"({error})"
            ) from None
        earlier = hooks.get(schema.full_name)
        if earlier is not None and not has_same_origin(earlier, function):
            raise RegistrationError(f"{schema.name}: it has its {kind} at {source_of(earlier)}")
        hooks[schema.full_name] = function
        drop_plans()
        return function

    return register
