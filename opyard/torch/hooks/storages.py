"""The methods of `torch.UntypedStorage` that need an allocator, which Python can't give PyTorch.

`deepcopy`, `pickle` and `torch.load` use them. Left as they are, they crash the process.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import UntypedStorage

from ..calls.basics import resize_storage
from ..memory.places import DEVICE_TYPE
from ..private import READ_FILE, SWAP_BYTES, WRITE_FILE


def install() -> None:
    construct = UntypedStorage.__new__

    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if device is None or torch.device(device).type != DEVICE_TYPE:
            return construct(cls, *args, **kwargs)
        if args and not isinstance(args[0], int):
            return construct(cls, *args).to(device=torch.device(device))
        return torch.empty(args or 0, dtype=torch.uint8, device=device).untyped_storage()

    UntypedStorage.__new__ = staticmethod(new)
    _override("new", lambda storage: UntypedStorage(device=storage.device))
    _override("resize_", _resize)
    _override("resizable", lambda storage: True)
    _override(WRITE_FILE, lambda storage, *args: getattr(storage.cpu(), WRITE_FILE)(*args))
    _override(READ_FILE, _read_file)
    _override(SWAP_BYTES, _swap_bytes)


def _override(name: str, replacement: Callable[..., Any]) -> None:
    """Replace a method for storages on the device alone."""
    original = getattr(UntypedStorage, name)

    @wraps(original)
    def method(storage: UntypedStorage, *args: Any) -> Any:
        return (replacement if storage.device.type == DEVICE_TYPE else original)(storage, *args)

    setattr(UntypedStorage, name, method)


def _resize(storage: UntypedStorage, nbytes: int) -> UntypedStorage:
    resize_storage(storage, nbytes)
    return storage


def _read_file(storage: UntypedStorage, *args: Any) -> UntypedStorage:
    return storage.copy_(getattr(UntypedStorage(storage.nbytes()), READ_FILE)(*args))


def _swap_bytes(storage: UntypedStorage, itemsize: int) -> None:
    on_host = storage.cpu()
    getattr(on_host, SWAP_BYTES)(itemsize)
    storage.copy_(on_host)
