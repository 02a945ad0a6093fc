"""Who runs a call. Dispatch and `explain` both ask `select`."""

import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from ..core.dtypes import dtype_name
from ..core.spec import Layout
from ..device.devices import Device, as_device
from ..device.scope import Scope, run_in
from ..kernel.acceptance import Refusal, reason_to_decline
from ..kernel.backend import find_kernels, kernels_of
from ..kernel.kernel import Kernel
from ..kernel.plugins import get_backend, host, load_failure
from ..op.hooks import decompositions
from ..op.inference import Call, infer
from ..op.placeholder import placeholder_for
from ..op.schema import Attrs, OpSchema

_DEEPEST_DECOMPOSITION = 16
_FINDING_PARTS = Scope(finding_parts=True)

# It stands in for `infer` while a decomposition is tried out, and so learns of each call.
OnPart: TypeAlias = Callable[[OpSchema, Sequence[Layout | None], Attrs], Call]
_on_part: ContextVar[OnPart] = ContextVar("opyard parts", default=infer)


class Selection(NamedTuple):
    """Where a call runs, and by which kernel or else by which `parts`; neither if it can't run.

    `fallback` is the reason when `device` is the host in place of the device that was asked for.
    """

    device: Device
    kernel: Kernel | None = None
    parts: tuple[str, ...] | None = None
    fallback: str | None = None
    refusals: tuple[Refusal, ...] = ()

    @property
    def found(self) -> bool:
        return self.kernel is not None or self.parts is not None

    @property
    def backend(self) -> str:
        """The back end that runs the call; for a decomposition, that of the device."""
        return self.kernel.backend if self.kernel else self.device.backend


def select(call: Call, device: Device, settings: Scope) -> Selection:
    """The device's kernel, else the op's decomposition there, else the host if policy allows."""
    own = _select_on(call, device, settings, ())
    if own.found or device.is_host:
        return own
    if settings.fallback == "error":
        refusal = Refusal(host.name, 'fallback is set to "error"')
        return Selection(device, refusals=(*own.refusals, refusal))
    other = _select_on(call, as_device(host.name), settings, ())
    refusals = own.refusals + other.refusals
    if not other.found:
        return Selection(device, refusals=refusals)
    reason = "; ".join(refusal.reason for refusal in own.refusals)
    return Selection(other.device, other.kernel, other.parts, reason, refusals)


def _select_on(call: Call, device: Device, settings: Scope, within: tuple[str, ...]) -> Selection:
    refusals: list[Refusal] = []
    on_default = device.backend == host.name
    for backend in host.backends if on_default else (device.backend,):
        optional = on_default and backend != host.reference
        if optional and (failure := _why_unusable(backend)):
            refusals.append(Refusal(backend, failure))
        elif kernel := _ask_backend(call, backend, settings, refusals):
            return Selection(device, kernel=kernel, refusals=tuple(refusals))
    if call.schema.full_name in decompositions:
        parts = _find_parts(call, device, settings, within)
        if isinstance(parts, tuple):
            return Selection(device, parts=parts, refusals=tuple(refusals))
        refusals.append(Refusal("decomposition", parts))
    return Selection(device, refusals=tuple(refusals))


def _why_unusable(backend: str) -> str | None:
    """The default device does without a back end that fails to load, though not in silence."""
    failure = load_failure(backend)
    if failure is None:
        return None
    warnings.warn(f"{failure}; using {host.reference} instead", RuntimeWarning, stacklevel=1)
    return str(failure)


def _ask_backend(
    call: Call, backend: str, settings: Scope, refusals: list[Refusal]
) -> Kernel | None:
    """The back end's first kernel that takes the call. The reasons of the others are added."""
    schema, runtime, dtype = call.schema, get_backend(backend).runtime, call.dtype
    candidates = find_kernels(schema.full_name, backend, dtype)
    if settings.kernel and settings.kernel[:3] == (schema.full_name, backend, dtype):
        candidates = [kernel for kernel in candidates if kernel.key == settings.kernel]
    denied = settings.deny and not settings.deny.isdisjoint((schema.name, schema.full_name))
    if not candidates:
        lacking = dtype_name(dtype) if kernels_of(backend, schema.full_name) else "this op"
        refusals.append(Refusal(backend, f"{backend} has no kernel for {lacking}"))
    elif denied and backend != host.reference:
        refusals.append(Refusal(backend, "the op is on the deny list"))
        return None
    for kernel in candidates:
        takes_views = runtime is None or (kernel.views and runtime.takes_views)
        reason = reason_to_decline(kernel, call if takes_views else call.made_contiguous())
        if reason is None:
            return kernel
        refusals.append(Refusal(kernel.label, reason))
    return None


def report_part(schema: OpSchema, tensors: Sequence[Layout | None], attrs: Attrs) -> Call:
    """Infer a call on placeholders, and tell the selection that is trying a decomposition out."""
    return _on_part.get()(schema, tensors, attrs)


def try_decomposition(call: Call, on_part: OnPart) -> None:
    """Run a call's decomposition on placeholders. `on_part` infers each call that it makes."""

    def try_out() -> None:
        _on_part.set(on_part)
        placeholders = call.spread([placeholder_for(x) for x in call.inputs.values()])
        decompositions[call.schema.full_name](*placeholders, **call.attrs)

    run_in(_FINDING_PARTS, try_out)


class _MissingPartError(Exception):
    pass


def _find_parts(
    call: Call, device: Device, settings: Scope, within: tuple[str, ...]
) -> tuple[str, ...] | str:
    """The ops that the decomposition calls if they all run on the device, else the reason."""
    name = call.schema.name
    if len(within) >= _DEEPEST_DECOMPOSITION:
        return "its decomposition never ends"
    parts = []

    def on_part(schema: OpSchema, tensors: Sequence[Layout | None], attrs: Attrs) -> Call:
        try:
            part = infer(schema, tensors, attrs)
        except (TypeError, ValueError) as error:  # the op accepts more than this part does
            raise _MissingPartError(f"is refused by {error}") from None
        if not _select_on(part, device, settings, (*within, name)).found:
            needed = f"{schema.name} for {dtype_name(part.dtype)}"
            raise _MissingPartError(f"needs {needed}, which {device} can't run")
        parts.append(schema.name)
        return part

    try:
        try_decomposition(call, on_part)
    except _MissingPartError as missing:
        return f"its decomposition {missing}"
    return tuple(parts)
