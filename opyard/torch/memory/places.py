"""Which opyard device each index of the PyTorch device stands for."""

import threading
import weakref
from typing import Any

import numpy as np
import torch

import opyard as oy

DEVICE_TYPE = "opyard"
# PyTorch keeps an index in a signed byte. The last one is kept for recording calls.
RECORDING_INDEX = 127
_MOST_CONSTANTS = 256


class Constants(dict[tuple[np.dtype[Any], bytes], Any]):
    """Numbers that have been uploaded to a device, by their dtype and bytes.

    Only the device's tensors keep this alive, so nothing stays allocated after the last has died.
    """

    def __init__(self, device: str) -> None:
        self.device = device

    def __missing__(self, key: tuple[np.dtype[Any], bytes]) -> Any:
        if len(self) >= _MOST_CONSTANTS:
            self.clear()
        dtype, data = key
        array = self[key] = oy.to_device(np.frombuffer(data, dtype).reshape(()), self.device)
        return array


class Place:
    """An opyard device under both of its names."""

    def __init__(self, name: str, torch_device: torch.device, runtime: Any = None) -> None:
        self.name, self.torch_device, self.runtime = name, torch_device, runtime
        self._constants = weakref.ref(Constants(name))

    def constants(self) -> Constants:
        constants = self._constants()
        if constants is None:
            constants = Constants(self.name)
            self._constants = weakref.ref(constants)
        return constants

    def __str__(self) -> str:
        return f"{self.torch_device} ({self.name})"


places: list[Place] = []
_lock = threading.Lock()


def place_for(device: oy.Device) -> Place:
    """The place of an opyard device. A device that is new gets the next index."""
    with _lock:
        place = next((each for each in places if each.name == device), None)
        if place is None:
            if len(places) == RECORDING_INDEX:
                raise oy.DeviceError(f"PyTorch has room for {RECORDING_INDEX} devices, all taken")
            place = Place(str(device), torch.device(DEVICE_TYPE, len(places)), device.runtime)
            places.append(place)
        elif place.runtime is not device.runtime:
            # The back end has been registered anew, so what was uploaded before is of no use.
            place.runtime = device.runtime
            place.constants().clear()
        return place


def place_at(device: torch.device) -> Place:
    """The place of a PyTorch device. One without an index means the first."""
    index = device.index or 0
    if device.type != DEVICE_TYPE or not 0 <= index < len(places):
        known = ", ".join(map(str, places))
        raise RuntimeError(
            f"There is no opyard device {device}. opyard.torch.device() has made: {known}."
        )
    return places[index]
