"""Reusing the checks of an op's attributes, which do not change when only the shapes do."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

Result = TypeVar("Result")


def cache_attribute_checks(check: Callable[..., Result]) -> Callable[..., Result]:
    """Keep the results of a function that checks attributes and returns their canonical values.

    The function must accept only immutable values, and callers must not change its result.
    """
    cached = lru_cache(maxsize=256, typed=True)(check)

    @wraps(check)
    def call(*attributes: Any) -> Result:
        try:
            return cached(*attributes)
        except TypeError:
            pass  # An attribute is wrong or cannot be hashed. The check itself tells which.
        return check(*attributes)

    return call
