"""The plans that repeated calls reuse: bounded, and dropped when what they rest on changes."""

import threading
from collections.abc import Hashable
from typing import Any

from . import acceleration
from .acceleration import Fingerprint, Plan
from .forks import delaying_forks

PLANS_PER_OP = 1024


class Plans:
    """An op's plans by their keys. Once it has a `fingerprint`, some can be found by that too."""

    __slots__ = ("by_fingerprint", "by_key", "fingerprint", "fingerprinted")

    def __init__(self) -> None:
        self.by_key: dict[Hashable, Plan] = {}
        self.by_fingerprint: dict[bytes | None, Plan] = {}
        self.fingerprint: Fingerprint | None = None
        # These keys hold the objects whose addresses are in the fingerprints.
        self.fingerprinted: list[Hashable] = []

    def clear(self) -> None:
        self.fingerprint = None
        self.by_fingerprint.clear()
        self.fingerprinted.clear()
        self.by_key.clear()


_caches: dict[str, Plans] = {}
_epoch = object()
# Readers go without. It keeps a plan from being stored just after the change that outdates it.
_lock = threading.RLock()


def new_cache(op_name: str) -> Plans:
    """The cache for an op. That of an earlier definition stays empty from now on."""
    _caches.get(op_name, Plans()).clear()
    _caches[op_name] = Plans()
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


def keep(
    op_name: str,
    plans: Plans,
    key: Hashable,
    plan: Plan,
    made_in: object,
    described: tuple[Any, ...] = (),
) -> None:
    """Store a plan, unless something changed since the epoch in which it was begun.

    `described` is the call's tensors, attributes, device and scope, if `key` says all about them.
    """
    accelerator = acceleration.offered
    with delaying_forks(), _lock:
        if len(plans.by_key) >= PLANS_PER_OP:
            plans.clear()
        if made_in is not _epoch or plans is not _caches[op_name]:
            return
        plans.by_key[key] = plan
        if described and accelerator and (fingerprint := accelerator.fingerprint(*described)):
            plans.fingerprinted.append(key)
            plans.by_fingerprint[fingerprint] = plan
            plans.fingerprint = accelerator.fingerprint
