"""Who runs a call. Dispatch and `explain` both ask `select`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.dtypes import dtype_name
from ..core.spec import Layout, Spec
from ..device.devices import Device, host
from ..device.scope import Scope
from ..kernel.acceptance import reason_to_decline
from ..kernel.kernel import Kernel
from ..kernel.plugins import get_backend, load_failure
from ..kernel.table import find_kernel, kernels_of
from ..op.hooks import decompositions
from ..op.inference import Call, infer
from ..op.placeholder import Placeholder
from ..op.schema import Attrs, OpSchema

_DEEPEST_DECOMPOSITION = 16


@dataclass(frozen=True)
class Refusal:
    """A candidate that was passed over: a back end's name or "decomposition", and the reason."""

    candidate: str
    reason: str


@dataclass(frozen=True)
class Selection:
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
    other = _select_on(call, Device(host.name), settings, ())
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
        answer = (optional and _why_unusable(backend)) or _ask_backend(call, backend, settings)
        if isinstance(answer, Kernel):
            return Selection(device, kernel=answer, refusals=tuple(refusals))
        refusals.append(Refusal(backend, answer))
    if call.schema.name in decompositions:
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


def _ask_backend(call: Call, backend: str, settings: Scope) -> Kernel | str:
    """The back end's kernel if it takes the call, else the reason."""
    name = call.schema.name
    get_backend(backend)
    kernel = find_kernel(name, backend, call.dtype)
    if kernel is None:
        if kernels_of(backend, name):
            return f"{backend} has no kernel for {dtype_name(call.dtype)}"
        return f"{backend} has no kernel for this op"
    if name in (settings.deny or ()) and backend != host.reference:
        return "the op is on the deny list"
    return reason_to_decline(kernel, call) or kernel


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

    def on_call(schema: OpSchema, tensors: Sequence[Layout | None], attrs: Attrs) -> Call:
        try:
            part = infer(schema, tensors, attrs)
        except (TypeError, ValueError) as error:  # the op accepts more than this part does
            raise _MissingPartError(f"is refused by {error}") from None
        if not _select_on(part, device, settings, (*within, name)).found:
            needed = f"{schema.name} for {dtype_name(part.dtype)}"
            raise _MissingPartError(f"needs {needed}, which {device} can't run")
        parts.append(schema.name)
        return part

    def stand_in(spec: Spec | None) -> Placeholder | None:
        return None if spec is None else Placeholder(spec, on_call)

    try:
        decompositions[name](*map(stand_in, call.tensors), **call.attrs)
    except _MissingPartError as missing:
        return f"its decomposition {missing}"
    return tuple(parts)
