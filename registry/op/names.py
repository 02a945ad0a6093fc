"""How ops are named, and the table of ops by name.

A built-in op's full name has a prefix, as in `opyard::add`, and the full name of anybody else's
op is its bare name. So a new built-in op never takes a name away from a program.
"""

from collections.abc import Callable
from typing import Any

BUILT_IN_PREFIX = "opyard::"

ops_by_full_name: dict[str, Callable[..., Any]] = {}
_built_in_packages: dict[str, Callable[[], object]] = {}


def declare_ops(package: str, load: Callable[[], object]) -> None:
    """Promise that `load` defines the built-in ops of a package, when one is needed by name."""
    _built_in_packages[f"{package}."] = load


def load_declared_ops() -> None:
    for load in _built_in_packages.values():
        load()


def full_name_of(body: Callable[..., Any]) -> str:
    """The full name of the op that this function defines."""
    is_built_in = f"{body.__module__}.".startswith(tuple(_built_in_packages))
    return f"{BUILT_IN_PREFIX}{body.__name__}" if is_built_in else body.__name__


def shortest_name(full_name: str) -> str:
    """The bare name of an op, unless it is built in and the program has an op of that name."""
    bare = full_name.removeprefix(BUILT_IN_PREFIX)
    return full_name if bare in ops_by_full_name else bare
