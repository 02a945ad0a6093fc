"""Those who are timed. A module here is imported only in the process that times it."""

import importlib
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..calls import Array, Call
from ..goals import BARE, OURS

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Spelling(NamedTuple):
    """One way to write a call in a library. The fastest that gives our result is timed.

    `prepare` does what a user would do once, and returns the function to time.
    """

    name: str
    prepare: Callable[[], Callable[[], Any]]


class Contender(NamedTuple):
    """`to_numpy` may give the bits of a dtype as unsigned integers."""

    version: str
    spellings: Callable[[Call], Iterable[Spelling]]
    to_numpy: Callable[[Any], Array] = np.asarray


_HOMES = {
    OURS: ("ours", "CONTENDER"),
    BARE: ("bare_loop", "CONTENDER"),
    "torch.compile": ("with_torch", "COMPILED"),
    "jax": ("with_jax", "CONTENDER"),
    "torch": ("with_torch", "EAGER"),
    "torchao": ("with_torchao", "EAGER"),
    "torchao.compile": ("with_torchao", "COMPILED"),
    "onnxruntime": ("with_onnxruntime", "CONTENDER"),
    "paddle": ("with_paddle", "CONTENDER"),
    "numpy": ("with_numpy", "CONTENDER"),
}
PEERS = tuple(name for name in _HOMES if name not in (OURS, BARE))


def load(name: str) -> Contender:
    module, attribute = _HOMES[name]
    contender: Contender = getattr(importlib.import_module(f".{module}", __name__), attribute)
    return contender
