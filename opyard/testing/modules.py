"""Loads a user's module that defines ops, kernels or back ends."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType


def is_path(source: str) -> bool:
    """Whether this names a file, rather than a module that Python can find."""
    return source.endswith(".py") or os.sep in source or "/" in source


def load_module(source: str) -> ModuleType:
    """Import a module by its name or by its file's path. Neither is run twice."""
    if not is_path(source):
        return importlib.import_module(source)
    path = Path(source).resolve(strict=True)
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    # As with a script, the file's neighbours can be imported. They come last, and hide nothing.
    sys.path.append(str(path.parent))
    taken = path.stem in sys.modules or not path.stem.isidentifier()
    name = f"opyard_import_{len(sys.modules)}" if taken else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{source} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
