"""The limits past which a workload is refused, before any tensor is made."""

import os
from collections.abc import Sequence

from ..registry.op.inference import Call
from .costs import arithmetic, elements

MOST_FILE_BYTES = 16 << 20
MOST_CALLS = 20_000
MOST_AXES = 32
MOST_COUNT = 10**15
_MOST_ELEMENTS_IN_A_CALL = 1 << 32
_MOST_ELEMENTS = 1 << 36
_MOST_ARITHMETIC = 1 << 45
# Checking a call holds several copies of its tensors, some of them in float64.
_BYTES_TO_CHECK_AN_ELEMENT = 32


def require_modest_call(call: Call) -> None:
    """Raise ValueError if one call is too large to check, anywhere or on this machine."""
    name, count = call.schema.name, elements(call)
    longest = max((n for x in (*call.inputs.values(), *call.outputs) for n in x.shape), default=0)
    if max(count, longest) > _MOST_ELEMENTS_IN_A_CALL:
        raise ValueError(f"{name} is too large: the limit is {_MOST_ELEMENTS_IN_A_CALL:,} elements")
    if hasattr(os, "sysconf"):  # Windows has none.
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if (needed := count * _BYTES_TO_CHECK_AN_ELEMENT) > memory:
            raise ValueError(
                f"{name} is too large: checking its {count:,} elements takes about "
                f"{needed / 1e9:.0f} GB, and this machine has {memory / 1e9:.0f} GB"
            )


def require_modest_total(calls: Sequence[Call]) -> None:
    """Raise ValueError if running each of the calls once is more work than the limits allow."""
    for unit, cost, most in [
        ("elements", elements, _MOST_ELEMENTS),
        ("operations", arithmetic, _MOST_ARITHMETIC),
    ]:
        if (total := sum(map(cost, calls))) > most:
            raise ValueError(
                f"it is too large: its distinct calls have {total:,} {unit}, and the limit is "
                f"{most:,}"
            )
