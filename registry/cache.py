"""The plans that repeated calls reuse: bounded, and dropped when what they rest on changes."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from .forks import delaying_forks

# Takes the tensors that are present and the caller's `out` (or None), and gives the result.
Plan: TypeAlias = Callable[[tuple[Any, ...], Any], Any]
Plans: TypeAlias = dict[Hashable, Plan]

PLANS_PER_OP = 1024

_caches: dict[str, Plans] = {}
_epoch = object()
# Readers go without. It keeps a plan from being stored just after the change that outdates it.
_lock = threading.RLock()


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
    with delaying_forks(), _lock:
        _epoch = object()
        for plans in list(_caches.values()):
            plans.clear()


def keep(op_name: str, plans: Plans, key: Hashable, plan: Plan, made_in: object) -> None:
    """Store a plan, unless something changed since the epoch in which it was begun."""
    with delaying_forks(), _lock:
        if len(plans) >= PLANS_PER_OP:
            plans.clear()
        if made_in is _epoch and plans is _caches[op_name]:
            plans[key] = plan
