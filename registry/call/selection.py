"""Who runs a call. Dispatch and `explain` both ask `select`."""

import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..core.dtypes import dtype_name
from ..core.spec import Layout
from ..device.devices import Device, as_device
from ..device.scope import Scope, run_in
from ..kernel.acceptance import reason_to_decline
from ..kernel.backend import find_kernel, kernels_of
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


@dataclass(frozen=True)
class Refusal:
    """A candidate that was passed over: a back end's name or "decomposition", and the reason."""

    candidate: str
    reason: str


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
        answer = (optional and _why_unusable(backend)) or _ask_backend(call, backend, settings)
        if isinstance(answer, Kernel):
            return Selection(device, kernel=answer, refusals=tuple(refusals))
        refusals.append(Refusal(backend, answer))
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


def _ask_backend(call: Call, backend: str, settings: Scope) -> Kernel | str:
    """The back end's kernel if it takes the call, else the reason."""
    schema, runtime = call.schema, get_backend(backend).runtime
    kernel = find_kernel(schema.full_name, backend, call.dtype)
    if kernel is None:
        if kernels_of(backend, schema.full_name):
            return f"{backend} has no kernel for {dtype_name(call.dtype)}"
        return f"{backend} has no kernel for this op"
    denied = settings.deny and not settings.deny.isdisjoint((schema.name, schema.full_name))
    if denied and backend != host.reference:
        return "the op is on the deny list"
    takes_views = runtime is None or (kernel.views and runtime.takes_views)
    return reason_to_decline(kernel, call if takes_views else call.made_contiguous()) or kernel


def report_part(schema: OpSchema, tensors: Sequence[Layout | None], attrs: Attrs) -> Call:
    """Infer a call on placeholders, and tell the selection that is trying a decomposition out."""
    return _on_part.get()(schema, tensors, attrs)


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

    def try_out() -> None:
        _on_part.set(on_part)
        placeholders = call.spread([placeholder_for(x) for x in call.inputs.values()])
        decompositions[call.schema.full_name](*placeholders, **call.attrs)

    try:
        run_in(_FINDING_PARTS, try_out)
    except _MissingPartError as missing:
        return f"its decomposition {missing}"
    return tuple(parts)
