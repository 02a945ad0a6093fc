"""Finds back ends by name, and imports each only when it is first needed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..core.errors import DeviceError, RegistrationError, nearest
from ..core.float_mode import default_float_mode
from ..core.forks import delaying_forks
from ..core.signals import delaying_signals
from .backend import (
    INTERFACE,
    NAME_PATTERN,
    Backend,
    add_backend,
    changes_table,
    loaded,
    remove_backend,
)
from .runtime import MOST_DEVICES

ENTRY_POINT_GROUP = "opyard.backends"

_built_in: dict[str, Callable[[], Any]] = {}


@dataclass
class Host:
    """The default device: its name, and the back ends that it tries, ending in the reference."""

    name: str = ""
    backends: tuple[str, ...] = ()

    @property
    def reference(self) -> str:
        return self.backends[-1]


host = Host()


def declare_host(name: str, backends: tuple[str, ...]) -> None:
    """Name the default device, and the back ends that it tries in turn."""
    host.name, host.backends = name, backends


def declare_backend(name: str, load: Callable[[], Any]) -> None:
    """Promise a back end that `load` will give, as an entry point does."""
    _built_in[name] = delaying_signals()(load)


def backend_names() -> list[str]:
    """Every back end that is loaded or could be, without importing any."""
    installed = sorted(filter(_is_free, _entry_points()))
    return list(dict.fromkeys([*_built_in, *loaded, *installed]))


def ignored_plugins() -> dict[str, str]:
    """The entry points that are never imported because of their names, with the reason."""
    return {
        f"{name} ({entry.value})": f"The plug-in {entry.value} is ignored: {name!r} "
        + ("is built in" if _is_reserved(name) else "can't name a device")
        for name, entries in _entry_points().items()
        for entry in entries
        if not _is_free(name)
    }


def is_built_in(name: str) -> bool:
    return name in _built_in


def get_backend(name: str, heirs: tuple[str, ...] = ()) -> Backend:
    """The back end with this name, loaded if need be. Raises DeviceError with the cause."""
    if backend := loaded.get(name):
        return backend
    load = _find_loader(name)
    try:
        # No lock is held here: the import may wait for a thread that is waiting for the table.
        with delaying_forks(), default_float_mode():
            backend = load()
        if not isinstance(backend, Backend):
            raise TypeError(f"its entry point must name an opyard.Backend, not {backend!r}")
        if backend.name != name:
            raise RegistrationError(f"its entry point names a back end called {backend.name!r}")
        check_backend_object(backend, heirs)
        return _add_unless_loaded(backend)
    except (Exception, SystemExit) as error:
        # Its module may have used its own name, and so registered itself, before it failed.
        if partial := loaded.get(name):
            remove_backend(partial)
        cause = f"{type(error).__name__}: {error}"
        raise DeviceError(f"The back end {name!r} failed to load: {cause}") from error


@changes_table
def _add_unless_loaded(backend: Backend) -> Backend:
    if backend.name not in loaded:  # Another thread may have got here first.
        add_backend(backend)
    return loaded[backend.name]


def check_backend_object(backend: Backend, heirs: tuple[str, ...] = ()) -> None:
    """Refuse a back end that can't work. Load the one that it inherits from, and its devices."""
    if backend.interface != INTERFACE:
        raise RegistrationError(
            f"{backend.name!r} was written for interface {backend.interface}, "
            f"and this opyard has interface {INTERFACE}"
        )
    lineage = (*heirs, backend.name)
    ancestor = backend.inherits
    while ancestor is not None:
        if ancestor in lineage:
            raise RegistrationError(f"{backend.name!r} inherits from itself")
        ancestor = get_backend(ancestor, lineage).inherits
    if backend.runtime is None and backend.inherits is not None:
        backend.runtime = get_backend(backend.inherits).runtime  # inherited kernels expect it
    if backend.runtime is not None:
        count = backend.runtime.device_count()
        if not isinstance(count, int) or not 1 <= count <= MOST_DEVICES:
            raise RegistrationError(
                f"{backend.name!r} finds {count!r} devices; it needs from 1 to {MOST_DEVICES}"
            )
        backend.device_count = count


def working_backends() -> list[str]:
    """Load every back end, and name those that loaded."""
    return [name for name in backend_names() if load_failure(name) is None]


def load_failure(name: str) -> DeviceError | None:
    try:
        get_backend(name)
    except DeviceError as error:
        return error
    return None


def _is_reserved(name: str) -> bool:
    return name in _built_in or name == host.name


def _is_free(name: str) -> bool:
    return not _is_reserved(name) and re.fullmatch(NAME_PATTERN, name) is not None


def _find_loader(name: str) -> Callable[[], Any]:
    if name in _built_in:
        return _built_in[name]
    if name not in _entry_points():
        _entry_points.cache_clear()  # it may have been installed since the last look
    entries = _entry_points().get(name, []) if _is_free(name) else []
    if not entries:
        names = backend_names()
        raise DeviceError(
            f"There is no back end {name!r}; there are {', '.join(names)}.{nearest(name, names)}"
        )
    if len(entries) > 1:
        claims = " and ".join(sorted(entry.value for entry in entries))
        raise DeviceError(f"The back end {name!r} is claimed by {claims}; uninstall one")
    load: Callable[[], Any] = entries[0].load
    return load


@cache
def _entry_points() -> dict[str, list[Any]]:
    with delaying_forks():
        from importlib.metadata import entry_points  # slow to import, and most programs never ask

        found: dict[str, list[Any]] = {}
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            found.setdefault(entry.name.strip().lower(), []).append(entry)
        return found
