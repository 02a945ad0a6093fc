"""Where a function was written, to name it in errors and to know it when it is run again."""

import inspect
from typing import Any


def source_of(function: Any) -> str:
    """The function's file and line."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)


def has_same_origin(first: Any, second: Any) -> bool:
    """Whether two functions have one name in one module, as after a reload or in a notebook."""
    first, second = inspect.unwrap(first), inspect.unwrap(second)
    if not (inspect.isfunction(first) and inspect.isfunction(second)):
        return False
    # A notebook's cells share their globals, and each run of a script has the same file.
    same_file = first.__code__.co_filename == second.__code__.co_filename
    same_module = first.__globals__ is second.__globals__ or same_file
    names = [(each.__module__, each.__qualname__) for each in (first, second)]
    return same_module and names[0] == names[1]
