"""Arrays in a device's own memory, and copies between them."""

from math import prod
from threading import RLock
from typing import Any, NoReturn

import numpy as np

from ..core.dtypes import DType
from ..core.errors import HostAccessError
from ..core.forks import delaying_forks
from ..core.spec import Layout, Shape, Shaped
from ..core.strides import reshaped, resolved_shape, transposed
from ..kernel.backend import find_kernels
from ..kernel.runtime import Operand
from ..op.catalog import get_op
from ..op.hooks import view_ops
from .contexts import Context
from .devices import Device
from .streams import stream_for_work


class Allocation:
    """Owns a runtime's buffer, and frees it when the last array that shares it is gone."""

    __slots__ = ("buffer", "context", "nbytes", "update_lock")

    def __init__(self, context: Context, nbytes: int) -> None:
        self.context, self.nbytes, self.update_lock = context, nbytes, RLock()
        self.buffer = context.runtime.allocate(context.device.index, nbytes)

    def __del__(self) -> None:
        if hasattr(self, "buffer"):  # There is none if the allocation failed.
            self.context.runtime.free(self.buffer)


class DeviceArray(Shaped):
    """A tensor on a device. Ops take it; the host reads it through `to_host`.

    It is `whole` if it fills its buffer in C order, as the results of ops do. Otherwise it is a
    view, which begins `offset` bytes into the buffer and has `strides` in bytes.
    """

    __slots__ = ("__weakref__", "allocation", "dtype", "layout", "offset", "shape", "whole")

    def __init__(self, allocation: Allocation, layout: Layout, offset: int = 0) -> None:
        self.allocation, self.layout, self.offset = allocation, layout, offset
        shape, dtype = self.shape, self.dtype = layout.shape, layout.dtype
        self.whole = layout.contiguous and prod(shape) * dtype.itemsize == allocation.nbytes

    @property
    def device(self) -> Device:
        return self.allocation.context.device

    @property
    def strides(self) -> Shape:
        return self.layout.strides

    @property
    def contiguous(self) -> bool:
        return self.layout.contiguous

    def reshape(self, *shape: Any) -> "DeviceArray":
        """The same memory under another shape, or as in NumPy a copy if no strides fit."""
        resolved = resolved_shape(self.shape, shape)
        layout = reshaped(self.layout, resolved)
        if layout is None:
            return DeviceArray(whole_copy(self).allocation, Layout(resolved, self.dtype))
        return DeviceArray(self.allocation, layout, self.offset)

    def transpose(self, *axes: Any) -> "DeviceArray":
        """The same memory with its axes in another order, by default reversed."""
        return DeviceArray(self.allocation, transposed(self.layout, axes), self.offset)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d array has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray({self.layout} on {self.device})"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise HostAccessError(
            f"The host can't read or change {self!r}. Pass it to an op, or copy it with oy.to_host."
        )

    __array__ = __array_ufunc__ = __array_function__ = __reduce__ = _refuse
    __bool__ = __int__ = __index__ = __float__ = __complex__ = _refuse
    __iter__ = __getitem__ = __setitem__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __neg__ = __abs__ = __invert__ = __and__ = __or__ = __xor__ = __matmul__ = __pow__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _refuse
    __hash__ = object.__hash__


def allocate(context: Context, layout: Layout) -> DeviceArray:
    """An array of a contiguous layout, whose values are undefined."""
    return DeviceArray(Allocation(context, layout.nbytes), layout)


def operand_of(name: str, array: DeviceArray) -> Operand:
    # This skips the named tuple's own constructor, which takes twice as long.
    return tuple.__new__(Operand, (name, array.allocation.buffer, array.layout, array.offset))


def whole_buffer(array: DeviceArray, dtype: DType) -> DeviceArray:
    """All of the buffer that an array lies in, as one dimension."""
    allocation = array.allocation
    return DeviceArray(allocation, Layout((allocation.nbytes // dtype.itemsize,), dtype))


def whole_copy(array: DeviceArray) -> DeviceArray:
    """The array's values in a buffer of their own."""
    copy = allocate(array.allocation.context, Layout(array.shape, array.dtype))
    copy_on_device(array, copy)
    return copy


def copy_on_device(source: DeviceArray, target: DeviceArray) -> None:
    """Queue a copy between two arrays of one shape and dtype. Either may be a view."""
    context = source.allocation.context
    if source.allocation is target.allocation:
        source = whole_copy(source)
    if source.whole and target.whole:
        buffers = source.allocation.buffer, target.allocation.buffer
        context.runtime.copy(stream_for_work(context), *buffers)
    elif 0 in source.shape:
        return
    elif context.runtime.takes_views:
        operands = operand_of("source", source), operand_of("target", target)
        context.runtime.copy_view(stream_for_work(context), *operands)
    else:
        _copy_by_ops(source, target)


def _copy_by_ops(source: DeviceArray, target: DeviceArray) -> None:
    """Read or write a view with the ops that are given its whole buffer."""
    width = source.dtype.itemsize
    if source.allocation.nbytes % width or target.allocation.nbytes % width:
        source, target, width = _as_bytes(source), _as_bytes(target), 1
    view = source if target.whole else target
    buffer = whole_buffer(view, view.dtype)
    strides, offset = tuple(stride // width for stride in view.strides), view.offset // width
    if view is source:
        get_op(view_ops.read)(buffer, shape=view.shape, strides=strides, offset=offset, out=target)
    else:
        with delaying_forks(), target.allocation.update_lock:
            _update(buffer, source, strides, offset)


def _update(buffer: DeviceArray, values: DeviceArray, strides: Shape, offset: int) -> None:
    """A fallback rewrites the whole buffer, so it must not overlap any other write to that.

    The caller's lock keeps other threads away, and waiting for the device does so for streams.
    """
    runtime, device = buffer.allocation.context.runtime, buffer.device
    falls_back = not find_kernels(view_ops.write, device.backend, buffer.dtype)
    if falls_back:
        runtime.synchronize(device.index)
    get_op(view_ops.write)(buffer, values, strides=strides, offset=offset)
    if falls_back:
        runtime.synchronize(device.index)


def _as_bytes(array: DeviceArray) -> DeviceArray:
    layout = Layout((*array.shape, array.dtype.itemsize), np.uint8, (*array.strides, 1))
    return DeviceArray(array.allocation, layout, array.offset)
