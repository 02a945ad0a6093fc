"""Builds the plan for a call: inference, selection, and then the options of the scope."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..core import cache
from ..core.cache import Plan
from ..core.errors import DeviceError
from ..core.spec import Spec
from ..device.contexts import context_of
from ..device.devices import Device
from ..device.scope import Scope, current, settings
from ..device.streams import current_stream
from ..op.inference import Call, infer, name_the_op
from ..op.placeholder import Placeholder
from ..op.schema import Attrs, OpSchema
from .arguments import Arguments, check_arguments
from .device_plan import device_plan
from .explain import not_found
from .fallbacks import warn_once
from .host_plan import host_plan
from .keys import is_cacheable, snapshot
from .outputs import as_result
from .selection import report_part, select
from .verify import verified
from .watching import traced


def make_plan(
    schema: OpSchema,
    given: Sequence[Any],
    present: Sequence[Any],
    attrs: Attrs,
    requested: Any,
    key: Hashable,
) -> Plan:
    """Make a plan and keep it under its key. Raises if the call is wrong, or nothing may run it."""
    plans, scope = cache.current, current.get()
    arguments = check_arguments(schema, given, present, attrs)
    if arguments.abstract or (scope.finding_parts and not present):
        return _placeholder_plan(arguments, attrs)
    device, cacheable = arguments.place(requested, scope), is_cacheable(key)
    # A kept plan outlives this call, and the caller may change a list.
    call = infer(schema, arguments.layouts(), snapshot(attrs) if cacheable else attrs)
    plan = plan_on(device, call, arguments, settings(scope))
    if arguments.converters:
        plan = _converting(arguments, plan)
    if cacheable:
        plans.keep(key, plan)
    elif device.runtime:
        plan = _waiting(device, plan)
    return plan


def plan_on(device: Device, call: Call, arguments: Arguments, options: Scope) -> Plan:
    """The plan for a call whose device and options are settled."""
    selection = select(call, device, options)
    if not selection.found:
        raise not_found(call, device, selection)
    if context := context_of(device):
        plan = device_plan(call, selection, context, arguments)
    elif arguments.resident:
        name = call.schema.name
        raise DeviceError(f"{name}: the inputs are on an earlier {device}; use oy.to_host")
    else:
        plan = host_plan(call, selection)
    if options.traced:
        plan = traced(call, device, selection, plan)
    if options.verify:
        plan = verified(call, device, selection, plan)
    if selection.fallback and options.fallback == "warn":
        plan = _warning(call, device, selection.fallback, plan)
    return plan


def _converting(arguments: Arguments, plan: Plan) -> Plan:
    """The plan for numbers, lists and arrays in the other byte order."""
    schema, converters = arguments.schema, arguments.converters

    def convert_and_run(tensors: tuple[Any, ...], out: Any) -> Any:
        arrays = [*tensors]
        try:
            for position, convert in converters:
                arrays[position] = convert(arrays[position])
        except (TypeError, ValueError) as error:
            name_the_op(error, schema.name)
            raise
        return plan((*arrays,), out)

    return convert_and_run


def _waiting(device: Device, plan: Plan) -> Plan:
    """The plan for a kernel that shares a mutable attribute with its caller.

    The kernel must be done before the caller can change the object. A copy would not do, since
    the kernel may itself change it, as it does when it draws from a random generator.
    """

    def run_and_wait(tensors: tuple[Any, ...], out: Any) -> Any:
        result = plan(tensors, out)
        current_stream(device).synchronize()
        return result

    return run_and_wait


def _warning(call: Call, device: Device, reason: str, plan: Plan) -> Plan:
    op, dtype = call.schema.name, call.dtype

    def warn_and_run(tensors: tuple[Any, ...], out: Any) -> Any:
        warn_once(op, device, dtype, reason)
        return plan(tensors, out)

    return warn_and_run


def _placeholder_plan(arguments: Arguments, attrs: Attrs) -> Callable[..., Any]:
    """Inside a decomposition that is being tried out, a call is reported and nothing is run."""
    schema = arguments.schema
    if any(isinstance(x, Spec) and not isinstance(x, Placeholder) for x in arguments.values):
        raise TypeError(f"{schema.name}: a Spec has no values; only explain and infer take one")
    call = report_part(schema, arguments.layouts(), attrs)
    results = call.pack([Placeholder(spec.shape, spec.dtype) for spec in call.outputs])
    return lambda _tensors, out: results if out is None else as_result(call, out)
