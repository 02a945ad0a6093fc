"""Finds the samples of the built-in ops. Only the conformance kit needs them."""

import pkgutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from ... import ops


@cache
def import_samples() -> None:
    """Import the `samples` module of every family of ops."""
    for family in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
        if family.ispkg and find_spec(f"{family.name}.samples"):
            import_module(f"{family.name}.samples")
