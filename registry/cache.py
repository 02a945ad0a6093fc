"""The plans that repeated calls reuse: bounded, and dropped when what they rest on changes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

# Takes the tensors that are present and the caller's `out` (or None), and gives the result.
Plan: TypeAlias = Callable[[tuple[Any, ...], Any], Any]
Plans: TypeAlias = dict[Hashable, Plan]

PLANS_PER_OP = 1024

_caches: dict[str, Plans] = {}
_epoch = object()


def new_cache(op_name: str) -> Plans:
    """The cache for an op. That of an earlier definition stays empty from now on."""
    _caches.get(op_name, {}).clear()
    _caches[op_name] = {}
    return _caches[op_name]


def epoch() -> object:
    """A token that is replaced whenever plans are dropped."""
    return _epoch


def drop_plans() -> None:
    """Call this after changing anything that selection reads."""
    global _epoch
    _epoch = object()
    for plans in list(_caches.values()):
        plans.clear()


def keep(op_name: str, plans: Plans, key: Hashable, plan: Plan, made_in: object) -> None:
    """Store a plan, unless something changed since the epoch in which it was begun."""
    if made_in is not _epoch or plans is not _caches[op_name]:
        return
    if len(plans) >= PLANS_PER_OP:
        plans.clear()
    plans[key] = plan
    # Another thread may have dropped the plans between the test above and the store.
    if made_in is not _epoch:
        plans.pop(key, None)
