"""Builds the plan for a call: selection, then the fallback policy, verification and tracing."""

import warnings
from typing import Any

from ..core.acceleration import Plan
from ..core.dtypes import DType, dtype_name
from ..core.errors import DeviceError, FallbackWarning, user_frame
from ..device.contexts import context_of
from ..device.devices import Device
from ..device.scope import Scope, settings
from ..op.inference import Call, infer
from ..op.schema import Attrs
from ..trace.tracing import traced
from .arguments import Arguments
from .device_call import device_plan
from .explain import not_found
from .host_call import host_plan
from .selection import select
from .verify import verified

_warned: set[tuple[str, str, DType]] = set()


def make_plan(arguments: Arguments, attrs: Attrs, requested: Any, scope: Scope) -> Plan:
    """Raises if the call is wrong, or if nothing may run it."""
    device = arguments.place(requested, scope)
    call = infer(arguments.schema, arguments.layouts(), attrs)
    options = settings(scope)
    selection = select(call, device, options)
    if not selection.found:
        raise not_found(call, device, selection)
    context = context_of(device)
    if context is None and arguments.resident:
        raise DeviceError(
            f"{call.schema.name}: the inputs are on an earlier {device}; use oy.to_host"
        )
    plan = (
        device_plan(call, selection, context, arguments) if context else host_plan(call, selection)
    )
    if options.traced:
        plan = traced(call, device, selection, plan)
    if options.verify:
        plan = verified(call, device, selection, plan)
    if selection.fallback and options.fallback == "warn":
        plan = _warning_once(call, device, selection.fallback, plan)
    return plan


def _warning_once(call: Call, device: Device, reason: str, plan: Plan) -> Plan:
    key = (call.schema.name, device.backend, call.dtype)
    message = (
        f"{call.schema.name} for {dtype_name(call.dtype)} falls back from {device} to the host: "
        f"{reason}. Set fallback='allow' to accept this, or 'error' to forbid it."
    )

    def warn_and_run(tensors: tuple[Any, ...], out: Any) -> Any:
        if key not in _warned:
            warnings.warn(message, FallbackWarning, stacklevel=user_frame()[1])
            _warned.add(key)  # not before: a filter may have turned the warning into an error
        return plan(tensors, out)

    return warn_and_run
