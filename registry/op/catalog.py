"""Looking ops up by name."""

from collections.abc import Callable
from typing import Any

from ..core.errors import UnknownOpError, nearest
from .names import BUILT_IN_PREFIX, load_declared_ops, ops_by_full_name, shortest_name
from .schema import OpSchema


def get_op(op: Any) -> Callable[..., Any]:
    """The op with this name; an op is returned as it is.

    A bare name means the program's own op if it has one, and else the built-in op.
    """
    if isinstance(getattr(op, "schema", None), OpSchema):
        given: Callable[..., Any] = op
        return given
    if not isinstance(op, str):
        raise TypeError(f"{op!r} is neither an op made by define_op nor the name of one")
    if found := _defined(op):
        return found
    load_declared_ops()
    if found := _defined(op):
        return found
    raise UnknownOpError(f"There is no op {op!r}.{nearest(op, op_names())}")


def _defined(name: str) -> Callable[..., Any] | None:
    return ops_by_full_name.get(name) or ops_by_full_name.get(BUILT_IN_PREFIX + name)


def schema_of(op: Any) -> OpSchema:
    """The schema of an op, given as the op or by name."""
    schema: OpSchema = vars(get_op(op))["schema"]
    return schema


def schemas_of(ops: Any) -> list[OpSchema]:
    """The schemas of one op or of several, each of which must exist."""
    return [schema_of(op) for op in ([ops] if isinstance(ops, str) or callable(ops) else ops)]


def op_name_set(ops: Any) -> frozenset[str]:
    """The names of one op or of several, as kernels and traces show them."""
    return frozenset(schema.name for schema in schemas_of(ops))


def op_names() -> list[str]:
    """The names of all defined ops, sorted."""
    load_declared_ops()
    return sorted(map(shortest_name, list(ops_by_full_name)))
