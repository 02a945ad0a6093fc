"""The built-in back ends, each imported when its name is first used."""

from importlib import import_module

from ..registry import declare_backend, declare_host

declare_backend("numpy", lambda: import_module(".reference", __name__).backend)
declare_backend("numba", lambda: import_module(".compiled", __name__).backend)
declare_host("cpu", ("numba", "numpy"))
