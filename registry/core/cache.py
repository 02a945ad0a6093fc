"""The plans that repeated calls reuse. It takes no lock, so Ctrl-C and forks can't jam it."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeAlias

# A plan takes the tensors that are present and the caller's `out` (or None), and gives the result.
Plan: TypeAlias = Callable[[tuple[Any, ...], Any], Any]

MOST_PLANS = 4096


class PlanCache:
    """Plans by the keys of their calls. When it is full, each new plan evicts one old one."""

    __slots__ = ("_old_keys", "plans")

    def __init__(self) -> None:
        self.plans: dict[Hashable, Plan] = {}
        self._old_keys: list[Hashable] = []

    def keep(self, key: Hashable, plan: Plan) -> None:
        with suppress(IndexError):  # Another thread has taken the last old key.
            while len(self.plans) >= MOST_PLANS:
                self._old_keys = self._old_keys or _shuffled(list(self.plans))
                self.plans.pop(self._old_keys.pop(), None)
        self.plans[key] = plan


def _shuffled(keys: list[Hashable]) -> list[Hashable]:
    """Evicting the oldest first would make a loop over one plan too many miss on every call."""
    from random import Random  # Few programs fill the cache, so few pay for this import.

    Random(0).shuffle(keys)
    return keys


current = PlanCache()


def drop_plans() -> None:
    """Call this after changing anything that selection reads.

    The cache is replaced and not emptied, so a plan that was begun before the change is kept in
    the old one, where no later call looks.
    """
    global current
    current = PlanCache()
