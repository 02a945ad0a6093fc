"""Arrays in a device's own memory."""

from typing import Any

from .devices import Device
from .dtypes import DType


class DeviceArray:
    shape: tuple[int, ...]
    dtype: DType
    device: Device


def to_host(array: Any) -> Any:
    return array
