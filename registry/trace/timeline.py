"""A trace in Chrome's format, for Perfetto, with each call nested under its modules."""

import os
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any

from ..kernel.acceptance import show
from .records import CallRecord, CopyRecord, Span

_FORMAT_VERSION = 1


def chrome_trace(calls: Sequence[CallRecord], copies: Sequence[CopyRecord]) -> dict[str, Any]:
    """Complete events, in microseconds from the first record."""
    origin = min((span.start for span in (*calls, *copies)), default=0.0)

    def event(first: Span, last: Span, name: str, category: str, **details: Any) -> dict[str, Any]:
        # Perfetto counts whole nanoseconds. Rounding both ends keeps an event inside its parent.
        start, end = (round(1e9 * (x - origin)) for x in (first.start, last.start + last.seconds))
        place = {"pid": os.getpid(), "tid": first.thread}
        times = {"ts": start / 1e3, "dur": (end - start) / 1e3}
        return {"name": name, "cat": category, "ph": "X", **place, **times, "args": details}

    outermost = sorted((call for call in calls if call.depth == 0), key=lambda call: call.thread)
    events = [event(run[0], run[-1], name, "module") for name, run in _module_runs(outermost, 0)]
    events += [
        event(call, call, call.op, "fallback" if call.fallback else "call", **_details(call))
        for call in calls
    ]
    events += [
        event(copy, copy, copy.direction, "copy", device=str(copy.device), bytes=copy.nbytes)
        for copy in copies
    ]
    # The sort is stable, so a module stays before the call that begins with it.
    events.sort(key=lambda each: each["ts"])
    return {"traceEvents": events, "otherData": {"opyard_trace_version": _FORMAT_VERSION}}


def _details(call: CallRecord) -> dict[str, Any]:
    return {
        "device": str(call.device),
        "backend": call.backend,
        "variant": call.variant,
        "inputs": ", ".join(map(str, call.inputs)),
        "outputs": ", ".join(map(str, call.outputs)),
        "attrs": {name: show(value) for name, value in call.attrs.items()},
        "module": call.module,
        "fallback": call.fallback,
        "declined": {refusal.candidate: refusal.reason for refusal in call.refusals},
    }


def _module_runs(calls: Sequence[CallRecord], level: int) -> Iterator[tuple[str, list[CallRecord]]]:
    """Each unbroken run of calls under one name at this level, followed by the runs inside it."""
    for (_, name), group in groupby(calls, lambda call: (call.thread, _name_at(call, level))):
        if name is not None:
            run = list(group)
            yield name, run
            yield from _module_runs(run, level + 1)


def _name_at(call: CallRecord, level: int) -> str | None:
    """The levels are the phase and then the modules, as in forward, model, model.norm."""
    parts = call.module.split(".") if call.module else []
    names = [call.phase, *accumulate(parts, "{}.{}".format)]
    return names[level] if level < len(names) else None
