"""Who runs a call. Dispatch and `explain` both ask `select`."""

from dataclasses import dataclass

from .acceptance import reason_to_decline
from .devices import Device, host
from .dtypes import dtype_name
from .hooks import decompositions
from .inference import Call
from .kernel import Kernel
from .placeholder import Placeholder
from .plugins import get_backend
from .scope import Scope
from .spec import Spec
from .table import find_kernel, kernels_of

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
    for backend in host.backends if device.backend == host.name else (device.backend,):
        answer = _ask_backend(call, backend, settings)
        if isinstance(answer, Kernel):
            return Selection(device, kernel=answer, refusals=tuple(refusals))
        refusals.append(Refusal(backend, answer))
    if call.schema.name in decompositions:
        parts = _find_parts(call, device, settings, within)
        if isinstance(parts, tuple):
            return Selection(device, parts=parts, refusals=tuple(refusals))
        refusals.append(Refusal("decomposition", parts))
    return Selection(device, refusals=tuple(refusals))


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

    def on_call(part: Call) -> None:
        if not _select_on(part, device, settings, (*within, name)).found:
            raise _MissingPartError(f"{part.schema.name} for {dtype_name(part.dtype)}")
        parts.append(part.schema.name)

    def stand_in(spec: Spec | None) -> Placeholder | None:
        return None if spec is None else Placeholder(spec, on_call)

    try:
        decompositions[name](*map(stand_in, call.tensors), **call.attrs)
    except _MissingPartError as missing:
        return f"its decomposition needs {missing}, which {device} can't run"
    return tuple(parts)
