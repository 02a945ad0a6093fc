"""The fallback policy, for opyard's calls and for work that another library does on the host."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..core.dtypes import DType, as_dtype, dtype_name
from ..core.errors import FallbackWarning, KernelNotFoundError, user_frame
from ..core.spec import Spec
from ..device.devices import Device, as_device
from ..device.scope import current, settings
from ..trace.records import CallRecord
from ..trace.tracing import recording

_warned: set[tuple[str, str, DType]] = set()


def warn_once(op: str, device: Device, dtype: DType, reason: str) -> None:
    key = (op, device.backend, dtype)
    if key not in _warned:
        message = (
            f"{op} for {dtype_name(dtype)} falls back from {device} to the host: {reason}. "
            "Set fallback='allow' to accept this, or 'error' to forbid it."
        )
        warnings.warn(message, FallbackWarning, stacklevel=user_frame()[1])
        _warned.add(key)  # This comes last, since a filter may turn the warning into an error.


@contextmanager
def record_fallback(
    name: str, device: Any, dtype: Any, inputs: Iterable[Spec], reason: str, backend: str = "host"
) -> Iterator[None]:
    """Count a block, which does some work on the host in place of `device`, as a fallback.

    It obeys `fallback=` like any other. Traces show it as a call of the op `name` that ran on
    `backend`, with the copies that the block makes.
    """
    device, dtype, options = as_device(device), as_dtype(dtype), settings(current.get())
    if options.fallback == "error":
        raise KernelNotFoundError(
            f"{name}: nothing runs it for {dtype_name(dtype)} on {device}.\n"
            f'  Why: {reason}; fallback is set to "error".\n'
            "  Fix: use fallback='allow'."
        )
    if options.fallback == "warn":
        warn_once(name, device, dtype, reason)
    if not options.traced:
        yield
        return
    with recording(CallRecord(name, device, backend, dtype, tuple(inputs), reason)):
        yield
