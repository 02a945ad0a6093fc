"""Moving arrays between the host and devices. Every such copy is traced."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.spec import Array, Spec
from ..device.arrays import DeviceArray, allocate
from ..device.contexts import Context, context_of
from ..device.scope import device_or_current
from ..device.streams import stream_handle
from ..trace.tracing import copying
from .allocation import allocator
from .interop import as_host_array


def to_device(array: Any, device: Any = None) -> Any:
    """Copy an array to a device, by default the current one. Any stream may use the copy at once.

    A DeviceArray that is there already is returned as it is. A device that works on host memory,
    such as `cpu`, gives an ndarray.
    """
    context = context_of(device_or_current(device))
    if isinstance(array, DeviceArray):
        if array.allocation.context is context:
            return array
        return download(array) if context is None else upload(download(array), context)
    values = as_host_array(array, "to_device: the array")
    return values.copy() if context is None else upload(values, context)


def to_host(array: Any, *, non_blocking: bool = False) -> Array:
    """Wait for the current stream and copy a DeviceArray to the host. An ndarray is returned as is.

    With `non_blocking`, the copy is only queued: the result is undefined until that stream, or an
    event recorded on it later, has been waited for.
    """
    if isinstance(array, DeviceArray):
        return download(array, wait=not non_blocking)
    return array if isinstance(array, np.ndarray) else as_host_array(array, "to_host: the array")


def empty(shape: int | Iterable[int], dtype: Any, device: Any = None) -> Any:
    """An array on a device, for `out=`. Its values are undefined."""
    spec = Spec(shape if isinstance(shape, Iterable) else (operator.index(shape),), dtype)
    context = context_of(device_or_current(device))
    return allocator(spec)() if context is None else allocate(context, spec)


def upload(values: Array, context: Context) -> DeviceArray:
    # Allocating comes first, so that a huge broadcast is refused before it is laid out.
    array = allocate(context, Spec(values.shape, values.dtype))
    with copying("to_device", context.device, array.nbytes):
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        context.runtime.copy_in(array.allocation.buffer, data)
    return array


def download(array: DeviceArray, wait: bool = True) -> Array:
    context, data = array.allocation.context, allocator(Spec((array.nbytes,), np.uint8))()
    with copying("to_host", context.device, array.nbytes):
        context.runtime.copy_out(stream_handle(context), array.allocation.buffer, data, wait)
    return data.view(array.dtype).reshape(array.shape)


def copy_on_device(source: DeviceArray, target: DeviceArray) -> None:
    context = source.allocation.context
    context.runtime.copy(stream_handle(context), source.allocation.buffer, target.allocation.buffer)
