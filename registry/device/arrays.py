"""Arrays in a device's own memory."""

from typing import Any, NoReturn

import numpy as np

from ..core.errors import HostAccessError
from ..core.spec import Shaped, Spec
from .contexts import Context


class Allocation:
    """Owns a runtime's buffer, and frees it when the last array that shares it is gone."""

    __slots__ = ("buffer", "context")

    def __init__(self, context: Context, buffer: Any) -> None:
        self.context, self.buffer = context, buffer

    def __del__(self) -> None:
        if hasattr(self, "buffer"):  # Ctrl-C may have cut __init__ short
            self.context.runtime.free(self.buffer)


class DeviceArray(Shaped):
    """A C-contiguous tensor on a device. Ops take it; the host reads it through `to_host`."""

    __slots__ = ("__weakref__", "allocation", "device", "dtype", "shape")

    def __init__(self, allocation: Allocation, spec: Spec) -> None:
        self.allocation, self.device = allocation, allocation.context.device
        self.shape, self.dtype = spec.shape, spec.dtype

    def reshape(self, *shape: Any) -> "DeviceArray":
        """The same memory under another shape."""
        resolved = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return DeviceArray(self.allocation, Spec(resolved, self.dtype))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d array has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray({Spec(self.shape, self.dtype)} on {self.device})"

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


def allocate(context: Context, spec: Spec) -> DeviceArray:
    """An array whose values are undefined."""
    buffer = context.runtime.allocate(context.device.index, spec.nbytes)
    return DeviceArray(Allocation(context, buffer), spec)
