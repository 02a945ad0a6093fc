"""Keeping the backward pass in the caller's thread, and its errors from ending the process."""

import ctypes
import threading
from typing import Any

import torch

from ..private import DeviceGuard, autograd_engine, set_autograd_engine, slot_type

_SLOT_TYPE = slot_type()
# A function of `pythonapi` raises the exception that is pending when it returns, and this one does
# nothing else.
_raise_pending = ctypes.pythonapi.PyErr_Occurred
_caught = threading.local()


class Guard(DeviceGuard):  # type: ignore[misc]
    """PyTorch's C++ asks this for the device's type whenever it enters or leaves a device.

    When a backward hook raises, it asks from a destructor, with the hook's exception still pending.
    Returning to it in that state would abort the process, so the exception is put aside.
    """

    def type_(self) -> Any:
        try:
            _raise_pending()
        except BaseException as error:
            _caught.error = error
        return _SLOT_TYPE


class _Engine:
    """PyTorch's autograd engine, told to use no thread of its own.

    Scopes and traces belong to a thread, and the engine has a thread for the first index alone.
    """

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with torch.autograd.set_multithreading_enabled(False):
                return self._engine.run_backward(*args, **kwargs)
        except SystemError:
            # The engine failed, but found no exception to pass on.
            if not hasattr(_caught, "error"):
                raise
        raise vars(_caught).pop("error")


def install() -> None:
    set_autograd_engine(_Engine(autograd_engine()))
