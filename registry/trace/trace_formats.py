"""A trace as a table for people, and in Chrome's format for Perfetto."""

import io
import os
from collections.abc import Sequence
from typing import Any

from ..core.dtypes import dtype_name
from .records import CallRecord, CopyRecord, Span

_FORMAT_VERSION = 1
_TEXT_COLUMNS = ("op", "dtype", "device", "ran on")
_NUMBER_COLUMNS = ("calls", "bytes copied", "host ms")
# Wide enough that no reason is wrapped, so each row can be searched for.
_WIDTH = 10_000


def summary_table(calls: Sequence[CallRecord], copies: Sequence[CopyRecord]) -> str:
    """One row for each key and reason. Fallbacks come first, the costliest at the top."""
    from rich.console import Console  # slow to import
    from rich.table import Column, Table

    groups: dict[tuple[str, ...], list[CallRecord]] = {}
    for call in calls:
        ran_on = f"{call.backend}, in parts" if call.decomposed else call.backend
        key = (call.op, dtype_name(call.dtype), str(call.device), ran_on, call.fallback or "")
        groups.setdefault(key, []).append(call)
    numbers = [Column(title, justify="right") for title in _NUMBER_COLUMNS]
    table = Table(*_TEXT_COLUMNS, *numbers, "fallback", box=None, pad_edge=False)
    for (*names, reason), group in sorted(groups.items(), key=lambda row: _rank(row[1])):
        copied = sum(call.bytes_copied for call in group)
        milliseconds = 1e3 * sum(call.seconds for call in group)
        table.add_row(*names, f"{len(group):,}", f"{copied:,}", f"{milliseconds:.2f}", reason)
    text = io.StringIO()
    plain: dict[str, Any] = {"markup": False, "emoji": False, "force_jupyter": False}
    Console(file=text, width=_WIDTH, color_system=None, **plain).print(table)
    return "\n".join([*map(str.rstrip, text.getvalue().splitlines()), _totals(calls, copies)])


def _rank(group: Sequence[CallRecord]) -> tuple[int, ...]:
    # Time is left out, so that a program's rows come in the same order on every run.
    copied = sum(call.bytes_copied for call in group)
    read = sum(spec.nbytes for call in group for spec in call.inputs)
    return group[0].fallback is None, -copied, -read, -len(group)


def _totals(calls: Sequence[CallRecord], copies: Sequence[CopyRecord]) -> str:
    fallbacks = sum(call.fallback is not None for call in calls)
    total = sum(copy.nbytes for copy in copies)
    up = sum(copy.nbytes for copy in copies if copy.direction == "to_device")
    return (
        f"calls: {len(calls):,}, fallbacks: {fallbacks:,}, bytes copied: {total:,} "
        f"({up:,} to devices, {total - up:,} to the host)"
    )


def chrome_trace(calls: Sequence[CallRecord], copies: Sequence[CopyRecord]) -> dict[str, Any]:
    """Complete events, in microseconds from the first record."""
    origin = min((span.start for span in (*calls, *copies)), default=0.0)

    def event(span: Span, name: str, category: str, **details: Any) -> dict[str, Any]:
        place = {"pid": os.getpid(), "tid": span.thread}
        times = {"ts": 1e6 * (span.start - origin), "dur": 1e6 * span.seconds}
        return {"name": name, "cat": category, "ph": "X", **place, **times, "args": details}

    events = [
        event(
            call,
            call.op,
            "fallback" if call.fallback else "call",
            device=str(call.device),
            backend=call.backend,
            inputs=", ".join(map(str, call.inputs)),
            fallback=call.fallback,
        )
        for call in calls
    ]
    events += [
        event(copy, copy.direction, "copy", device=str(copy.device), bytes=copy.nbytes)
        for copy in copies
    ]
    events.sort(key=lambda each: each["ts"])
    return {"traceEvents": events, "otherData": {"opyard_trace_version": _FORMAT_VERSION}}
