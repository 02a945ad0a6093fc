"""The built-in ops: what each one means, apart from how any back end computes it.

Each family is a folder, with its conformance cases in `samples.py`. The ops are defined when the
first one is used, so that the time of `import opyard` does not depend on how many there are.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ..registry import (
    declare_ops,
    declare_view_ops,
    default_float_mode,
    delaying_forks,
    delaying_signals,
)


def _exports() -> ModuleType:
    module = sys.modules.get(f"{__name__}.exports")
    if module and hasattr(module, "__all__"):  # That is defined last, so every op has been.
        return module
    with delaying_signals(), delaying_forks(), default_float_mode():
        return import_module(".exports", __name__)


declare_ops(__name__, _exports)
declare_view_ops(read="opyard::strided_copy", write="opyard::strided_update")

if TYPE_CHECKING:
    from .exports import *  # noqa: F403
    from .primitives import PRIMITIVES as PRIMITIVES
else:

    def __getattr__(name: str) -> object:
        if name == "PRIMITIVES":  # It is no op, and `__all__` lists only those.
            return import_module(".primitives", __name__).PRIMITIVES
        names = getattr(_exports(), "__all__", ())
        if name != "__all__" and name not in names:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # Later look-ups then find the name at once.
        globals()[name] = getattr(_exports(), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), "PRIMITIVES", *_exports().__all__})
