"""Moving arrays between the host and devices. Every such copy is traced."""

import operator
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.errors import KernelNotFoundError
from ..core.spec import Array, Layout, Spec, shared_layout
from ..device.arrays import DeviceArray, allocate, copy_on_device, whole_buffer, whole_copy
from ..device.contexts import Context, context_of
from ..device.scope import Scope, device_or_current, run_in
from ..device.streams import stream_for_work
from ..device.unfinished import hold_until_copied, note_wait
from ..kernel.backend import find_kernels
from ..op.hooks import view_ops
from ..trace.tracing import begin_copy, end_copy
from .allocation import allocator
from .interop import as_host_array, lasting_host_array, note_write
from .targets import as_target

_BYTE = np.dtype(np.uint8)
_NO_FALLBACK = Scope(fallback="error")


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
    if isinstance(array, np.ndarray):
        return array
    return lasting_host_array(array, "to_host: the array")


def copy(source: Any, target: Any) -> None:
    """Write an array's values into another of the same shape and dtype, wherever the two are."""
    if not isinstance(source, DeviceArray):
        source = as_host_array(source, "copy: the source")
    kind = DeviceArray if isinstance(target, DeviceArray) else np.ndarray
    array = as_target(target, Spec(source.shape, source.dtype), kind, "copy: the target")
    if kind is np.ndarray:
        note_write(target)
        np.copyto(array, to_host(source))
        return
    context = array.allocation.context
    if not (isinstance(source, DeviceArray) and source.allocation.context is context):
        source = upload(to_host(source), context)
    copy_on_device(source, array)


def empty(shape: int | Iterable[int], dtype: Any, device: Any = None) -> Any:
    """An array on a device, for `out=`. Its values are undefined."""
    layout = Layout(shape if isinstance(shape, Iterable) else (operator.index(shape),), dtype)
    context = context_of(device_or_current(device))
    return allocator(layout)() if context is None else allocate(context, layout)


def upload(values: Array, context: Context) -> DeviceArray:
    # Allocating comes first, so that a huge broadcast is refused before it is laid out.
    array = allocate(context, shared_layout(values.shape, values.dtype))
    record = begin_copy("to_device", context.device, values.nbytes)
    context.runtime.copy_in(array.allocation.buffer, values.ravel().view(_BYTE))
    end_copy(record)
    return array


def download(array: DeviceArray, wait: bool = True) -> Array:
    if not array.whole:
        return _download_view(array, wait)
    context, data = array.allocation.context, allocator(Spec((array.nbytes,), _BYTE))()
    stream = stream_for_work(context)
    record = begin_copy("to_host", context.device, data.nbytes)
    try:
        context.runtime.copy_out(stream, array.allocation.buffer, data, wait)
    except KeyboardInterrupt:
        hold_until_copied(context, stream, data)
        raise
    finally:
        if wait:
            note_wait(context, stream)
    end_copy(record)
    if not wait:
        hold_until_copied(context, stream, data)
    return data.view(array.dtype).reshape(array.shape)


def _download_view(view: DeviceArray, wait: bool) -> Array:
    """Pick a view's elements out on the device if it can do that, and else on the host."""
    context = view.allocation.context
    has_kernel = bool(find_kernels(view_ops.read, context.device.backend, view.dtype))
    if context.runtime.takes_views or has_kernel or view.size == 0:
        with suppress(KernelNotFoundError):  # The kernel has declined this view.
            return download(run_in(_NO_FALLBACK, whole_copy, view), wait)
    data = download(whole_buffer(view, _BYTE), wait)
    values: Array = np.ndarray(view.shape, view.dtype, data, view.offset, view.strides)
    return values.copy() if wait else values
