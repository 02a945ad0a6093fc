"""The path of a call: describe the arguments, find the plan made for that description, run it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import cache
from ..core.acceleration import Plan
from ..core.cache import Plans
from ..core.spec import Spec
from ..device.arrays import DeviceArray
from ..device.scope import current
from ..op.inference import name_the_op
from ..op.placeholder import Placeholder
from ..op.schema import Attrs, OpSchema, get_op
from ..tensor.interop import as_host_array, is_foreign
from ..tensor.literals import scalar_converter
from .arguments import Arguments, bind_tensors, read_arguments
from .planning import make_plan

_SCALARS = (bool, int, float, np.number, np.bool)
_PLAIN_ATTRIBUTES = (type(None), int, str, type, np.dtype, np.integer, np.bool)


def dispatch(op: Any, /, *tensors: Any, **keywords: Any) -> Any:
    """Call an op by name."""
    return get_op(op)(*tensors, **keywords)


def make_caller(schema: OpSchema) -> Callable[..., Any]:
    """The function that users call. Every line of it shows in the cost of a small op."""
    plans = cache.new_cache(schema.name)
    current_scope, by_key, by_fingerprint = current.get, plans.by_key, plans.by_fingerprint

    def call(*tensors: Any, device: Any = None, out: Any = None, **attrs: Any) -> Any:
        if (fingerprint := plans.fingerprint) is not None:
            plan = by_fingerprint.get(fingerprint(tensors, attrs, device, current_scope()))
            if plan is not None:
                return plan(tensors, out)
        key: tuple[Any, ...]
        count = len(tensors)
        # The first two branches only spell out the third, for a fifth less time.
        if count == 1 and type(x := tensors[0]) is ndarray:
            key = (current_scope(), device, x.dtype, x.shape, x.strides)
        elif count == 2 and type(x := tensors[0]) is type(y := tensors[1]) is ndarray:
            key = current_scope(), device, x.dtype, x.shape, x.strides, y.dtype, y.shape, y.strides
        else:
            key = (current_scope(), device)
            for x in tensors:
                key += (x.dtype, x.shape, x.strides) if type(x) is ndarray else _describe(x)
        if attrs:
            for name in attrs:
                # 1, 1.0 and True are equal, but they are not the same attribute.
                key += (name, value := attrs[name], type(value))
        try:
            plan = by_key.get(key)
        except TypeError:  # an attribute that can't be hashed
            plan = None
        if plan is None:
            return _call_without_plan(schema, plans, key, tensors, attrs, out)
        return plan(tensors, out)

    return call


def _describe(value: Any) -> tuple[Any, ...]:
    if type(value) is DeviceArray:
        return DeviceArray, value.dtype, value.shape, value.device.backend, value.device.index
    # NumPy gives the integers past int64 another dtype.
    return (int, value >> 63 in (0, -1)) if type(value) is int else (type(value),)


def _call_without_plan(
    schema: OpSchema, plans: Plans, key: Any, given: tuple[Any, ...], keywords: Attrs, out: Any
) -> Any:
    """A first call, or one whose arguments must be converted before they can be described."""
    epoch = cache.epoch()
    scope, device = key[:2]
    tensors, attrs = bind_tensors(schema, given, keywords)
    arguments = read_arguments(schema, tensors, attrs)
    present = tuple(value for value in arguments.values if value is not None)
    if any(isinstance(value, Spec) for value in present):
        return _call_on_placeholders(arguments, attrs)

    exact_key = _exact_key(key[:2], arguments, attrs)
    known = plans.by_key.get(exact_key)
    plan = known or make_plan(arguments, attrs, device, scope)
    if exact_key is None:
        return plan(present, out)
    quick = len(attrs) == len(keywords) and _are_plain(attrs)
    if quick and _key_says_it_all(given):
        as_given = _taking_scalars(plan, given, arguments)
        cache.keep(schema.name, plans, key, as_given, epoch, (given, keywords, device, scope))
    elif quick and any(map(_is_wrapped, given)):
        cache.keep(schema.name, plans, key, _unwrapping(schema, given, device, attrs), epoch)
    elif known is None:
        cache.keep(schema.name, plans, exact_key, plan, epoch)
    return plan(present, out)


def _key_says_it_all(tensors: tuple[Any, ...]) -> bool:
    """Whether every call with the same quick key can take the same plan."""
    return all(
        x.dtype.isnative if type(x) is ndarray else isinstance(x, (DeviceArray, *_SCALARS))
        for x in tensors
        if x is not None
    )


def _are_plain(attrs: Attrs) -> bool:
    return all(
        # 0.0 equals -0.0, and (1,) equals (True,).
        isinstance(value, _PLAIN_ATTRIBUTES) or (type(value) is float and value != 0)
        for value in attrs.values()
    )


def _exact_key(placement: tuple[Any, ...], arguments: Arguments, attrs: Attrs) -> Hashable | None:
    """A key for converted arguments and any attributes; None if an attribute could change."""
    described = [
        (x.dtype, x.shape, x.strides) if type(x) is ndarray else _describe(x)
        for x in arguments.values
    ]
    key = (arguments.literals, *placement, *described, _exactly(tuple(attrs.items())))
    try:
        hash(key)
    except TypeError:
        return None
    return key


def _exactly(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_exactly, value)
    return type(value), repr(value) if isinstance(value, float | complex | np.generic) else value


def _taking_scalars(plan: Plan, given: tuple[Any, ...], arguments: Arguments) -> Plan:
    """The plan for tensors as they were given: with None for absent ones, and bare numbers."""
    if all(isinstance(x, ndarray | DeviceArray) for x in given):
        return plan
    schema = arguments.schema
    converters = [
        (position, scalar_converter(type(x), name, value.dtype))
        for position, (x, name, value) in enumerate(
            zip(given, schema.tensors, arguments.values, strict=False)
        )
        if name in arguments.literals
    ]
    has_gaps = any(x is None for x in given)

    def convert_and_run(tensors: tuple[Any, ...], out: Any) -> Any:
        arrays = _converted(schema, tensors, converters)
        return plan(tuple([x for x in arrays if x is not None] if has_gaps else arrays), out)

    return convert_and_run


def _is_wrapped(value: Any) -> bool:
    """Whether the value's type alone says that a plain ndarray must be taken out of it."""
    plain = type(value) in (ndarray, DeviceArray)
    return not plain and (isinstance(value, ndarray) or is_foreign(value))


def _unwrapping(schema: OpSchema, given: tuple[Any, ...], device: Any, attrs: Attrs) -> Plan:
    """The plan for other libraries' tensors: to call the op again, with ndarrays over them."""
    op = get_op(schema.name)
    converters = [
        (position, partial(as_host_array, name=schema.tensors[position]))
        for position, x in enumerate(given)
        if _is_wrapped(x)
    ]

    def unwrap_and_call(tensors: tuple[Any, ...], out: Any) -> Any:
        return op(*_converted(schema, tensors, converters), device=device, out=out, **attrs)

    return unwrap_and_call


def _converted(
    schema: OpSchema,
    tensors: tuple[Any, ...],
    converters: Sequence[tuple[int, Callable[[Any], Any]]],
) -> list[Any]:
    """The tensors, with each converter applied at its position."""
    arrays = list(tensors)
    try:
        for position, convert in converters:
            arrays[position] = convert(arrays[position])
    except (TypeError, ValueError) as error:
        name_the_op(error, schema.name)
        raise
    return arrays


def _call_on_placeholders(arguments: Arguments, attrs: Attrs) -> Any:
    placeholder = next((x for x in arguments.values if isinstance(x, Placeholder)), None)
    if placeholder is None:
        raise TypeError(f"{arguments.schema.name}: a Spec has no values; only explain takes one")
    call = placeholder.on_call(arguments.schema, arguments.layouts(), attrs)
    return call.pack([Placeholder(spec, placeholder.on_call) for spec in call.outputs])
