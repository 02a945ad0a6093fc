"""Device strings, and the devices that exist."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..core.errors import DeviceError, nearest
from ..kernel.backend import NAME_PATTERN, loaded
from ..kernel.plugins import (
    backend_names,
    get_backend,
    host,
    ignored_plugins,
    is_built_in,
    load_failure,
)
from ..kernel.runtime import Runtime

_DEVICE_STRING = re.compile(rf"({NAME_PATTERN})(?::(0|[1-9][0-9]{{0,8}}))?")
_DEVICES_NAMED_IN_ERRORS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Device:
    """One device of a back end. It prints, compares and hashes as its string."""

    backend: str
    index: int = 0

    def __post_init__(self) -> None:
        # Lets the repr be read back.
        name, colon, index = self.backend.partition(":")
        if colon and index.isdecimal():
            vars(self).update(backend=name, index=int(index))

    @property
    def is_host(self) -> bool:
        """Whether this is the default device or one of its back ends, which never fall back."""
        return self.backend == host.name or self.backend in host.backends

    @property
    def runtime(self) -> Runtime | None:
        """The runtime behind a device with memory of its own."""
        return None if self.is_host else get_backend(self.backend).runtime

    def __str__(self) -> str:
        return self.backend if self.is_host else f"{self.backend}:{self.index}"

    def __repr__(self) -> str:
        return f"Device({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def as_device(value: Any) -> Device:
    """The device that a string names. Loads its back end."""
    text = str(value) if isinstance(value, Device) else value
    device = _parse(text) if isinstance(text, str) else None
    if device is None:
        raise _no_such_device(text)
    try:
        count = device_count(device.backend)
    except DeviceError:
        if device.backend in backend_names():
            raise
        count = 0
    if device.index >= count:
        raise _no_such_device(text)
    return device


@lru_cache(maxsize=256)
def _parse(text: str) -> Device | None:
    match = _DEVICE_STRING.fullmatch(text.strip().lower())
    return match and Device(match[1], int(match[2] or 0))


def device_count(backend: str) -> int:
    return (
        1 if backend == host.name or backend in host.backends else get_backend(backend).device_count
    )


def devices() -> list[Device]:
    """Every device that works. This imports all plug-ins; `failed_backends` has the rest."""
    working = [host.name, *(name for name in backend_names() if load_failure(name) is None)]
    return [Device(name, index) for name in working for index in range(device_count(name))]


def failed_backends() -> dict[str, str]:
    """Why each back end that doesn't load doesn't."""
    failures = {name: str(error) for name in backend_names() if (error := load_failure(name))}
    return failures | ignored_plugins()


def _no_such_device(text: Any) -> DeviceError:
    known = [host.name]
    for name in backend_names():
        # A typo is no reason to import other people's plug-ins.
        if name in loaded or (is_built_in(name) and load_failure(name) is None):
            count = device_count(name)
            few = count <= _DEVICES_NAMED_IN_ERRORS
            known += [str(Device(name, i)) for i in range(count)] if few else [f"{name}:0"]
            known += [] if few else [f"up to {name}:{count - 1}"]
        else:
            known.append(name)
    hint = nearest(str(text).strip().lower()[:80], known)
    return DeviceError(f"There is no device {text!r}. The devices are {', '.join(known)}.{hint}")
