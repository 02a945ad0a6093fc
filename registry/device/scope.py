"""The settings of a call: from `use_device`, else `set_device`, else the environment."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, contextmanager
from contextvars import ContextVar, Token, copy_context
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_args

from ..core.cache import drop_plans
from ..core.errors import OpyardError, nearest
from ..core.functions import Function
from ..kernel.kernel import Kernel, KernelKey
from ..kernel.plugins import host
from ..op.catalog import op_names, schemas_of
from ..op.names import BUILT_IN_PREFIX
from .devices import Device, as_device

FallbackPolicy = Literal["warn", "allow", "error"]


@dataclass(frozen=True, eq=False)
class Scope:
    """Settings that override the enclosing ones; None leaves one as it is.

    Scopes are part of every plan's key, so they compare by identity and are interned.
    """

    device: Device | None = None
    fallback: str | None = None
    deny: frozenset[str] | None = None
    verify: bool | None = None
    traced: bool | None = None
    # This is set while a decomposition is run on placeholders.
    finding_parts: bool | None = None
    # The only variant that calls with this op, back end and dtype may try.
    kernel: KernelKey | None = None

    def over(self, outer: "Scope") -> "Scope":
        return _merged(self, outer)


interned_scope = lru_cache(maxsize=256)(Scope)


@lru_cache(maxsize=256)
def _merged(inner: Scope, outer: Scope) -> Scope:
    pairs = zip(vars(inner).values(), vars(outer).values(), strict=True)
    return interned_scope(*(inherited if own is None else own for own, inherited in pairs))


_EMPTY = Scope()
current: ContextVar[Scope] = ContextVar("opyard scope", default=_EMPTY)
_enclosing: ContextVar[tuple[Token[Scope], ...]] = ContextVar("opyard outer scopes", default=())
_process = _EMPTY

# For work that opyard does on a caller's behalf, which the caller's settings must not reach.
NEUTRAL = Scope(fallback="error", deny=frozenset(), verify=False, traced=False)


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = current.set(scope.over(current.get()))
    try:
        yield
    finally:
        current.reset(token)


def run_in(scope: Scope, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a scope. Unlike a `with` block, Ctrl-C can't leave this one entered."""
    context = copy_context()
    context.run(current.set, scope.over(current.get()))
    return context.run(function, *arguments)


def use_device(
    device: str | Device | None = None,
    *,
    fallback: FallbackPolicy | None = None,
    deny: Iterable[Any] | None = None,
    verify: bool | None = None,
) -> AbstractContextManager[Device]:
    """Set the default device and options for a block, in this thread or task only.

    `fallback` says what happens when a device can't take a call. The kernels of the ops in `deny`
    are skipped. `verify` repeats each call on the reference and raises if they disagree. Options
    that are left out keep their enclosing values.
    """
    return _Using(_read_options(device, fallback, deny, verify))


def use_kernel(kernel: Kernel) -> AbstractContextManager[Device]:
    """Make a block's calls try this kernel, and no other variant for its op, back end and dtype."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"use_kernel takes one of the results of oy.kernels, not {kernel!r}")
    return _Using(interned_scope(kernel=kernel.key))


class _Using(ContextDecorator):
    """Keeps no state of its own, so it may be entered again, and by several threads at once."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __enter__(self) -> Device:
        inner = self._scope.over(current.get())
        device = default_device(inner)
        _enclosing.set((*_enclosing.get(), current.set(inner)))
        return device

    def __exit__(self, *_: object) -> None:
        *rest, token = _enclosing.get()
        _enclosing.set(tuple(rest))
        current.reset(token)

    def __call__(self, function: Function) -> Function:
        lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        if any(test(function) for test in lazy):
            raise TypeError(
                f"use_device can't decorate {function!r}, whose body runs after the call has "
                "returned. Put a with block inside it."
            )
        return super().__call__(function)


def set_device(
    device: str | Device | None = None,
    *,
    fallback: FallbackPolicy | None = None,
    deny: Iterable[Any] | None = None,
    verify: bool | None = None,
) -> None:
    """Set the defaults for every thread, with the options of `use_device`.

    Each call replaces the last: what is left out goes back to the environment's value.
    """
    global _process
    _process = _read_options(device, fallback, deny, verify)
    drop_plans()


def settings(scope: Scope) -> Scope:
    """A scope with every option but the device filled in."""
    environment = _read_environment(_variable("OPYARD_FALLBACK"), _variable("OPYARD_DENY"))
    return scope.over(_process).over(environment)


def default_device(scope: Scope) -> Device:
    if device := scope.device or _process.device:
        return as_device(device)  # its back end may have been withdrawn since
    if not (name := _variable("OPYARD_DEVICE")):
        return as_device(host.name)
    with _blaming("OPYARD_DEVICE"):
        return as_device(name)


def current_device() -> Device:
    """The device on which a call with host arrays and no `device=` would run."""
    return default_device(current.get())


def device_or_current(device: Any) -> Device:
    return current_device() if device is None else as_device(device)


def _read_options(device: Any, fallback: Any, deny: Any, verify: Any) -> Scope:
    if verify not in (None, True, False):
        raise TypeError(f"verify must be True or False, not {verify!r}")
    return interned_scope(
        None if device is None else as_device(device),
        None if fallback is None else _read_policy(fallback),
        None if deny is None else frozenset(schema.full_name for schema in schemas_of(deny)),
        verify,
    )


def _read_policy(fallback: Any) -> str:
    if fallback not in get_args(FallbackPolicy):
        raise ValueError(f"fallback must be 'warn', 'allow' or 'error', not {fallback!r}")
    return str(fallback)


@lru_cache(maxsize=1)
def _read_environment(fallback: str, deny: str) -> Scope:
    with _blaming("OPYARD_FALLBACK"):
        policy = _read_policy(fallback.lower() or "warn")
    denied = frozenset(deny.replace(",", " ").split())
    # Only a warning, since the program may define the op after this first call.
    for name in sorted(denied):
        if name.removeprefix(BUILT_IN_PREFIX) not in op_names():
            hint = nearest(name.lower(), op_names())
            warnings.warn(f"OPYARD_DENY: there is no op {name!r} so far.{hint}", stacklevel=1)
    return Scope(None, policy, denied, verify=False, traced=False)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


@contextmanager
def _blaming(variable: str) -> Iterator[None]:
    try:
        yield
    except (OpyardError, ValueError) as error:
        error.args = (f"{variable}: {error}",)
        raise
