"""Loads a user's module that defines ops, kernels or back ends."""

import importlib
import importlib.util
import os
import sys
import zlib
from graphlib import TopologicalSorter
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from ..registry import Backend, register_backend
from ..registry.kernel.backend import loaded as loaded_backends
from ..registry.kernel.plugins import get_backend, is_built_in


def _is_path(source: str) -> bool:
    return source.lower().endswith(".py") or os.sep in source or "/" in source


def load_module(source: str) -> ModuleType:
    """Import a module by its name or by its file's path, and register each Backend that it has.

    No module is run twice.
    """
    module = _import_file(source) if _is_path(source) else importlib.import_module(source)
    found = [each for each in vars(module).values() if isinstance(each, Backend)]
    parents = {each: [other for other in found if other.name == each.inherits] for each in found}
    for backend in TopologicalSorter(parents).static_order():
        _register(backend)
    return module


def _register(backend: Backend) -> None:
    name = backend.name
    loaded = get_backend(name) if is_built_in(name) else loaded_backends.get(name)
    if loaded is not backend:
        # The module takes the place of an installed plug-in, which may be an older copy of it.
        register_backend(backend, replace=loaded is None)


def _import_file(source: str) -> ModuleType:
    path = Path(source).resolve(strict=True)
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(path):
            return module
    # As with a script, the file's neighbours can be imported. They come last, and hide nothing.
    sys.path.append(str(path.parent))
    name = path.stem if _python_finds(path) else f"opyard_import_{zlib.crc32(bytes(path)):08x}"
    # Python picks the loader by the suffix, but knows it only in lower case.
    loader = SourceFileLoader(name, str(path)) if path.suffix.lower() == ".py" else None
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    if spec is None or spec.loader is None:
        raise ImportError(f"{source} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _python_finds(path: Path) -> bool:
    """Whether importing the file's name would give this file, and not another module."""
    if not path.stem.isidentifier() or path.stem in sys.modules:
        return False
    spec = importlib.util.find_spec(path.stem)
    return spec is not None and spec.origin == str(path)


def from_anywhere(source: str) -> str:
    """How to name the same module to `load_module` in another folder."""
    nearby = Path(source if _is_path(source) else f"{source}.py")
    return str(nearby.resolve()) if nearby.is_file() else source
