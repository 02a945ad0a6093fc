"""The path of every call: bind the arguments, describe them in a key, and run that key's plan."""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from ..core import cache
from ..core.float_mode import default_float_mode, float_mode_is_default
from ..device.scope import current
from ..op.catalog import get_op
from ..op.schema import OpSchema
from .arguments import bind_tensors, read_tensor
from .keys import PLAIN_TYPES, describe_attribute, reader_for
from .planning import make_plan


def dispatch(op: Any, /, *tensors: Any, **keywords: Any) -> Any:
    """Call an op by name."""
    return get_op(op)(*tensors, **keywords)


def make_caller(schema: OpSchema) -> Callable[..., Any]:
    """The function that users call. Every line of it shows in the cost of a small op."""
    current_scope, tensor_names = current.get, frozenset(schema.tensors)
    always_binds = bool(schema.tensor_list or schema.in_place)

    def call(*tensors: Any, device: Any = None, out: Any = None, **attrs: Any) -> Any:
        if not float_mode_is_default():
            with default_float_mode():
                return call(*tensors, device=device, out=out, **attrs)
        if always_binds or (attrs and not tensor_names.isdisjoint(attrs)):
            tensors = bind_tensors(schema, tensors, attrs)
            out = _changed_tensors(schema, tensors, out) if schema.in_place else out

        key: tuple[Any, ...] = (schema, current_scope(), device)
        present: tuple[Any, ...] = ()
        try:
            for x in tensors:
                if type(x) is ndarray:
                    key += (x.dtype, x.shape, x.strides)
                else:
                    x, description = reader_for(type(x))(x, "")
                    key += description
                    if x is None:
                        continue
                present += (x,)
        except (TypeError, ValueError):
            _raise_with_name(schema, tensors)
            raise
        if attrs:
            for name, value in attrs.items():
                kind = type(value)
                key += (name, kind, value if kind in PLAIN_TYPES else describe_attribute(value))

        plans = cache.current
        try:
            plan = plans.plans[key]
        except (KeyError, TypeError):  # It is a TypeError if the call is not cacheable.
            plan = None
        if plan is None:
            plan = make_plan(schema, tensors, present, attrs, device, plans, key)
        return plan(present, out)

    return call


def _changed_tensors(schema: OpSchema, tensors: tuple[Any, ...], out: Any) -> Any:
    """An in-place op writes its results to its own tensors, exactly as other ops do to `out`."""
    if out is not None:
        raise TypeError(f"{schema.name}: it changes {schema.in_place[0]}, so it takes no out")
    changed = [tensors[schema.tensors.index(name)] for name in schema.in_place]
    return changed if len(changed) > 1 else changed[0]


def _raise_with_name(schema: OpSchema, tensors: tuple[Any, ...]) -> None:
    """Read the tensors again, so that the error says which one can't be read."""
    for position in range(len(tensors)):
        read_tensor(schema, tensors, position)
