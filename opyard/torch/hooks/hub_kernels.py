"""Hugging Face's `kernels` package, which transformers installs and consults by default.

It refuses any device type that it doesn't list, so `model.train()` and `device_map=` would raise.
Once past that check it finds no kernels for this device, and leaves the model as it is.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..memory.places import DEVICE_TYPE

_MODULE, _CHECK = "_internals/layer/kernelize", "_validate_device_type"


def install() -> None:
    # A chip's team may well have a `kernels` of its own, which must not be imported.
    spec = find_spec("kernels")
    folders = (spec and spec.submodule_search_locations) or ()
    if not any(Path(folder, f"{_MODULE}.py").is_file() for folder in folders):
        return
    module = import_module(f"kernels.{_MODULE.replace('/', '.')}")
    check: Any = getattr(module, _CHECK, None)
    setattr(module, _CHECK, lambda device_type: device_type == DEVICE_TYPE or check(device_type))
