"""Asking about a call without running it: `explain` and `infer`, and why nothing can run it."""

from dataclasses import dataclass
from typing import Any

from ..core.dtypes import dtype_name
from ..core.errors import KernelNotFoundError
from ..core.float_mode import default_float_mode
from ..device import scope
from ..device.devices import Device
from ..kernel.backend import find_kernels, kernels_of, loaded, own_kernel
from ..kernel.kernel import Kernel
from ..kernel.plugins import backend_names, host, is_built_in, load_failure
from ..op import inference
from ..op.catalog import schema_of
from ..op.inference import Call
from .arguments import read_arguments
from .selection import Selection, select


@dataclass(frozen=True, repr=False)
class Explanation:
    """Who would run a call on the `device` asked for, and why the others won't."""

    call: Call
    device: Device
    selection: Selection

    @property
    def backend(self) -> str | None:
        """The back end that would run the call; None if it would raise."""
        return self.selection.backend if self.selection.found else None

    @property
    def kernel(self) -> Kernel | None:
        """The kernel that would run the call; None if it would be decomposed, or would raise."""
        return self.selection.kernel

    @property
    def fallback(self) -> str | None:
        return self.selection.fallback

    def __repr__(self) -> str:
        call, selection = self.call, self.selection
        inputs = ", ".join(f"{name}: {spec}" for name, spec in call.inputs.items())
        outputs = ", ".join(map(str, call.outputs))
        lines = [f"{call.schema.name}({inputs}) -> {outputs} on {self.device}"]
        lines += [f"  not {each.candidate}: {each.reason}" for each in selection.refusals]
        verb = f"falls back to {selection.device}, and runs" if selection.fallback else "runs"
        if selection.kernel:
            lines.append(f"  {verb} on {selection.kernel.label} ({selection.kernel.source})")
        elif selection.parts is not None:
            lines.append(f"  {verb} as a decomposition into {', '.join(selection.parts)}")
        else:
            lines.append("  nothing can run it: the call would raise KernelNotFoundError")
        return "\n".join(lines)


@default_float_mode()
def infer(op: Any, /, *tensors: Any, **attrs: Any) -> Any:
    """The Spec of a call's result, or a tuple of them. A Spec may stand in for any tensor."""
    schema = schema_of(op)
    call = inference.infer(schema, read_arguments(schema, tensors, attrs).layouts(), attrs)
    return call.pack(call.outputs)


@default_float_mode()
def explain(op: Any, /, *tensors: Any, device: Any = None, **attrs: Any) -> Explanation:
    """Say who would run a call, without running it. A Spec may stand in for any tensor."""
    schema = schema_of(op)
    attrs.pop("out", None)
    arguments = read_arguments(schema, tensors, attrs)
    here = scope.current.get()
    call = inference.infer(schema, arguments.layouts(), attrs)
    target = arguments.place(device, here)
    return Explanation(call, target, select(call, target, scope.settings(here)))


def not_found(call: Call, device: Device, selection: Selection) -> KernelNotFoundError:
    """The key, what the back end does have, who has this key, and the fix."""
    op, full_name, dtype = call.schema.name, call.schema.full_name, dtype_name(call.dtype)
    backend = host.reference if device.backend == host.name else device.backend
    offered = ", ".join({dtype_name(each.dtype): None for each in kernels_of(backend, full_name)})
    having = [name for name in _loaded_backends() if find_kernels(full_name, name, call.dtype)]
    fix = f"register one with oy.register_kernel({op!r}, {backend!r}, [{dtype!r}])"
    if own_kernel((full_name, backend, call.dtype, None)):
        fix = f"{fix.removesuffix(')')}, replace=True)"
    if select(call, Device(host.name), scope.NEUTRAL).found:
        way = f"device={host.name!r}" if device.is_host else "fallback='allow'"
        fix = f"use {way}, or {fix}"
    return KernelNotFoundError(
        f"{op}: no kernel runs ({op}, {device.backend}, {dtype}).\n"
        f"  Why: {'; '.join(refusal.reason for refusal in selection.refusals)}.\n"
        f"  {backend} has {op} for: {offered or 'no dtype'}.\n"
        f"  Back ends with {op} for {dtype}: {', '.join(having) or 'none'}.\n"
        f"  Fix: {fix}."
    )


def _loaded_backends() -> list[str]:
    """Ours are loaded for the occasion; a missing kernel is no reason to import plug-ins."""
    ours = [name for name in backend_names() if is_built_in(name) or name in loaded]
    return [name for name in ours if load_failure(name) is None]
