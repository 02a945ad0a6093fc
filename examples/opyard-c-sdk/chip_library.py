"""The SDK's library, with the signatures of sdk/chip.h. A failed call raises an exception."""

from ctypes import CDLL, POINTER, c_bool, c_double, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import opyard as oy

_PATH = Path(__file__).with_name("sdk") / "libchip.so"
_OUT_OF_MEMORY = 1

_HANDLE, _NEW_HANDLE, _SIZE = c_void_p, POINTER(c_void_p), c_size_t
# The argument types of the functions that return a status.
_CHECKED: dict[str, list[Any]] = {
    "chip_memory_info": [c_int, *[POINTER(_SIZE)] * 3],
    "chip_synchronize": [c_int],
    "chip_allocate": [c_int, _SIZE, _NEW_HANDLE],
    "chip_queue_create": [c_int, _NEW_HANDLE],
    "chip_event_record": [_HANDLE, _NEW_HANDLE],
    "chip_queue_wait": [_HANDLE, _HANDLE],
    "chip_upload": [_HANDLE, c_void_p, _SIZE],
    "chip_download": [_HANDLE, c_void_p, _HANDLE, _SIZE, c_bool],
    "chip_copy": [_HANDLE] * 3,
    "chip_add": [*[_HANDLE] * 4, _SIZE, _SIZE],
    "chip_multiply": [*[_HANDLE] * 4, _SIZE, _SIZE],
    "chip_silu": [*[_HANDLE] * 3, _SIZE],
    "chip_gather": [*[_HANDLE] * 4, _SIZE, _SIZE],
    "chip_rms_norm": [*[_HANDLE] * 4, _SIZE, _SIZE, c_double],
    "chip_linear": [*[_HANDLE] * 5, _SIZE, _SIZE, _SIZE],
}


def _check(status: Any, function: Any, _arguments: Any) -> Any:
    if status == _OUT_OF_MEMORY:
        raise oy.OutOfMemoryError(f"{function.__name__}: the device is out of memory")
    if status:
        raise RuntimeError(f"{function.__name__} failed with status {status}")
    return status


def _load() -> CDLL:
    if not _PATH.exists():
        raise ImportError(f"the SDK is not built; run make in {_PATH.parent}")
    library = CDLL(str(_PATH))
    for name, types in _CHECKED.items():
        function = getattr(library, name)
        function.argtypes, function.errcheck = types, _check
    for function in (library.chip_free, library.chip_queue_destroy, library.chip_event_destroy):
        function.argtypes, function.restype = [_HANDLE], None
    library.chip_event_query.argtypes = [_HANDLE, c_bool]
    library.chip_event_query.restype = c_bool
    return library


sdk = _load()
