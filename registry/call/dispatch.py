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
from .outputs import device_of_out
from .planning import make_plan


def dispatch(op: Any, /, *tensors: Any, **keywords: Any) -> Any:
    """Call an op by name."""
    return get_op(op)(*tensors, **keywords)


def make_caller(schema: OpSchema) -> Callable[..., Any]:
    """The function that users call. Every line of it shows in the cost of a small op."""
    current_scope, tensor_names = current.get, frozenset(schema.tensors)
    arity = len(schema.tensors)
    always_binds = bool(schema.tensor_list or schema.in_place or not arity)

    def call(*tensors: Any, device: Any = None, out: Any = None, **attrs: Any) -> Any:
        if not float_mode_is_default():
            return default_float_mode()(call)(*tensors, device=device, out=out, **attrs)
        count = len(tensors)
        if always_binds or (attrs and count < arity and not tensor_names.isdisjoint(attrs)):
            tensors = bind_tensors(schema, tensors, attrs)
            count = len(tensors)
            out = _changed_tensors(schema, tensors, out) if schema.in_place else out
            if not arity and device is None and out is not None:
                device = device_of_out(out)

        # The first two branches unroll the loop in the third, which saves a quarter of a call.
        key: tuple[Any, ...]
        scope, present = current_scope(), tensors
        if count == 1 and type(x := tensors[0]) is ndarray:
            key = schema, scope, device, x.dtype, x.shape, x.strides
        elif count == 2 and type(x := tensors[0]) is ndarray is type(y := tensors[1]):
            key = schema, scope, device, x.dtype, x.shape, x.strides, y.dtype, y.shape, y.strides
        else:
            key, present = (schema, scope, device), ()
            try:
                for x in tensors:
                    if type(x) is ndarray:
                        key += (x.dtype, x.shape, x.strides)
                    else:
                        x, description = reader_for(type(x))(x, "")
                        key += description
                    if x is not None:
                        present += (x,)
            except (TypeError, ValueError):
                _raise_with_name(schema, tensors)
                raise
        if attrs:
            for name in attrs:
                kind = type(value := attrs[name])
                key += (name, kind, value if kind in PLAIN_TYPES else describe_attribute(value))

        try:
            plan = cache.current.plans[key]
        except (KeyError, TypeError):  # It is a TypeError if the call is not cacheable.
            plan = None
        if plan is None:
            plan = make_plan(schema, tensors, present, attrs, device, key)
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
    try:
        for position in range(len(tensors)):
            read_tensor(schema, tensors, position)
    except (TypeError, ValueError) as error:
        raise error from error.__cause__
