"""The porting list: a model's calls by op and dtype, with each one's share of the model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..registry import CallRecord, Device, Trace, dtype_name
from ..workloads.costs import arithmetic
from ..workloads.entries import arguments_of, call_of
from ..workloads.workload import distinct
from .signatures import kernel_stub

_PARTS_NAMED = 3


@dataclass(frozen=True)
class Row:
    """The calls of one op and dtype that fall back, or those that run on the device.

    `how` says why they fall back, or else what runs them. `shapes` describes each distinct call,
    the costliest first. `signature` is the start of the kernel that is missing.
    """

    op: str
    dtype: str
    calls: int
    share_of_calls: float
    share_of_arithmetic: float
    share_of_bytes_copied: float
    shapes: tuple[str, ...]
    how: str
    signature: str | None


def porting_rows(log: Trace, device: Device) -> tuple[list[Row], list[Row]]:
    """The rows that fall back, with the kernel to write next first, and the rows that don't."""
    groups: dict[tuple[str, str, bool], list[CallRecord]] = defaultdict(list)
    parts: dict[tuple[str, str, bool], dict[str, None]] = defaultdict(dict)
    for record, inner in _model_calls(log, device):
        key = record.op, dtype_name(record.dtype), record.fallback is not None
        groups[key].append(record)
        parts[key].update(dict.fromkeys(part.op for part in inner if not part.decomposed))
    costs = {key: _costs(records) for key, records in groups.items()}
    all_calls = sum(map(len, groups.values()))
    all_arithmetic = sum(cost.total() for cost in costs.values())
    missing: list[Row] = []
    ported: list[Row] = []
    for key, records in groups.items():
        op, dtype, falls_back = key
        row = Row(
            op=op,
            dtype=dtype,
            calls=len(records),
            share_of_calls=len(records) / all_calls,
            share_of_arithmetic=costs[key].total() / max(all_arithmetic, 1),
            share_of_bytes_copied=sum(x.bytes_copied for x in records) / max(log.bytes_copied, 1),
            shapes=tuple(text for text, _ in costs[key].most_common()),
            how="; ".join(dict.fromkeys(_how(record, list(parts[key])) for record in records)),
            signature=_signature(records, device) if falls_back else None,
        )
        (missing if falls_back else ported).append(row)
    return sorted(missing, key=_rank), sorted(ported, key=_rank)


def _model_calls(log: Trace, device: Device) -> list[tuple[CallRecord, list[CallRecord]]]:
    """The model's own calls, each with the calls inside it that the device ran.

    A call that falls back inside another, as the copy of a view may, counts as one of the model's.
    """
    found: list[tuple[CallRecord, list[CallRecord]]] = []
    inner: list[CallRecord] = []
    for record in log.calls:
        if record.device != device:
            continue
        if record.depth == 0:
            inner = []
            found.append((record, inner))
        elif record.fallback:
            found.append((record, []))
        else:
            inner.append(record)
    return found


def _costs(records: Sequence[CallRecord]) -> Counter[str]:
    """The arithmetic of each distinct call. That of another library's op is not known."""
    costs: Counter[str] = Counter()
    for group in distinct(records):
        if group[0].outputs:
            call = call_of(group[0])
            costs[arguments_of(call)] += len(group) * arithmetic(call)
        else:
            costs[", ".join(map(str, group[0].inputs))] += 0
    return costs


def _how(record: CallRecord, parts: Sequence[str]) -> str:
    if record.fallback:
        return record.fallback
    if record.decomposed:
        named = [*parts[:_PARTS_NAMED], *(["..."] if len(parts) > _PARTS_NAMED else [])]
        return f"in parts ({', '.join(named)})" if named else "in parts"
    return f"variant {record.variant}" if record.variant else "kernel"


def _signature(records: Sequence[CallRecord], device: Device) -> str | None:
    return kernel_stub(call_of(_largest(records)), device) if records[0].outputs else None


def _largest(records: Sequence[CallRecord]) -> CallRecord:
    return max(records, key=lambda record: sum(spec.size for spec in record.inputs))


def _rank(row: Row) -> tuple[bool, float, int]:
    """No kernel can be written for another library's op, so such rows come last."""
    weight = row.share_of_arithmetic + row.share_of_bytes_copied
    return row.signature is None, -weight, -row.calls
