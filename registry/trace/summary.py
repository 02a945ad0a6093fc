"""A trace as a table for people."""

import io
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..core.dtypes import dtype_name
from .records import CallRecord, CopyRecord

_TEXT_COLUMNS = ("op", "dtype", "device", "ran on")
_NUMBER_COLUMNS = ("calls", "bytes copied", "host ms")
# Wide enough that no reason is wrapped, so each row can be searched for.
_WIDTH = 10_000


def summary_table(calls: Sequence[CallRecord], copies: Sequence[CopyRecord]) -> str:
    """One row for each key and reason. Fallbacks come first, the costliest at the top."""
    groups: dict[tuple[str, ...], list[CallRecord]] = {}
    for call in calls:
        key = (call.op, dtype_name(call.dtype), str(call.device), _ran_on(call))
        groups.setdefault((*key, call.fallback or ""), []).append(call)
    rows = []
    for (*names, reason), group in sorted(groups.items(), key=lambda row: _rank(row[1])):
        copied = sum(call.bytes_copied for call in group)
        milliseconds = 1e3 * sum(call.seconds for call in group)
        rows.append([*names, f"{len(group):,}", f"{copied:,}", f"{milliseconds:.2f}", reason])
    table = text_table([*_TEXT_COLUMNS, *_NUMBER_COLUMNS, "fallback"], rows, _NUMBER_COLUMNS)
    return f"{table}\n{_totals(calls, copies)}"


def text_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Collection[str]
) -> str:
    """A table with one line for each row. The `numeric` columns are aligned on the right."""
    from rich.console import Console  # slow to import
    from rich.table import Column, Table

    columns = [Column(each, justify="right" if each in numeric else "left") for each in headings]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    text = io.StringIO()
    plain: dict[str, Any] = {"markup": False, "emoji": False, "force_jupyter": False}
    Console(file=text, width=_WIDTH, color_system=None, **plain).print(table)
    return "\n".join(map(str.rstrip, text.getvalue().splitlines()))


def _ran_on(call: CallRecord) -> str:
    if call.decomposed:
        return f"{call.backend}, in parts"
    return f"{call.backend}/{call.variant}" if call.variant else call.backend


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
