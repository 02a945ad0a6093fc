"""`Workload`: made from a trace, saved, loaded, and broken down for one device."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..registry import CallRecord, Device, Layout, OpyardError, Trace
from ..registry.call.selection import select, try_decomposition
from ..registry.device.scope import NEUTRAL
from ..registry.op.hooks import view_ops
from ..registry.op.inference import Call, infer
from ..registry.op.schema import Attrs, OpSchema
from ..writing import whole_file
from .costs import span
from .encoding import decode, encode
from .entries import Entry, call_of, identity, make_call, merged
from .limits import MOST_FILE_BYTES, require_modest_call


class WorkloadError(OpyardError, ValueError):
    """A workload file that is damaged, too large, or from a newer opyard."""


@dataclass(frozen=True)
class Workload:
    """The distinct calls of a program, without any tensor's values."""

    entries: tuple[Entry, ...]

    @classmethod
    def from_trace(cls, log: Trace) -> "Workload":
        """The calls that the program made itself, which are the same on every device.

        The copies of views are kept too, since only the device that made them can say what they
        were. Work that another library did on the host is left out.
        """
        entries = []
        for group in distinct(record for record in log.calls if record.outputs):
            call, direct = call_of(group[0]), sum(record.depth == 0 for record in group)
            if direct:
                entries.append(Entry(call, direct))
            if direct < len(group) and _copies_a_view(call):
                entries.append(Entry(call, len(group) - direct, view_copy=True))
        return cls(tuple(entries))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Workload":
        """Read a file, or raise WorkloadError."""
        with open(path, "rb") as file:
            data = file.read(MOST_FILE_BYTES + 1)
        try:
            if len(data) > MOST_FILE_BYTES:
                raise ValueError(f"it is too large: the limit is {MOST_FILE_BYTES:,} bytes")
            return cls(tuple(decode(data)))
        except ValueError as error:
            raise WorkloadError(f"can't use the workload {os.fspath(path)}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file, whole or not at all."""
        text = encode(self.entries)
        with whole_file(Path(path)) as file:
            file.write(text.encode())

    def on(self, device: Device) -> list[Entry]:
        """The calls that would reach this device's kernels, and those that would fall back."""
        own = [entry for entry in self.entries if not entry.view_copy]
        parts = merged(part for entry in own for part in _parts(entry, device))
        if device.runtime is None or device.runtime.takes_views:
            return parts
        recorded = [replace(entry, view_copy=False) for entry in self.entries if entry.view_copy]
        copies = recorded or [copy for entry in parts for copy in _view_copies(entry)]
        # The recorded copies include those that decompositions ask for.
        others = [entry for entry in parts if not (recorded and _copies_a_view(entry.call))]
        direct = [entry for entry in own if recorded and _copies_a_view(entry.call)]
        return merged([*others, *direct, *copies])


def distinct(records: Iterable[CallRecord]) -> list[list[CallRecord]]:
    """A trace's records, in one group for each distinct call."""
    groups: dict[Hashable, list[CallRecord]] = {}
    for record in records:
        tensors = zip(record.input_names, record.inputs, strict=False)
        groups.setdefault(identity(record.op, tensors, record.attrs), []).append(record)
    return list(groups.values())


def _copies_a_view(call: Call) -> bool:
    return call.schema.full_name in (view_ops.read, view_ops.write)


def _parts(entry: Entry, device: Device) -> Iterator[Entry]:
    """The entry, or if the device decomposes it, the calls that it comes down to."""
    if select(entry.call, device, NEUTRAL).parts is None:
        yield entry
        return
    calls: list[Call] = []

    def on_part(schema: OpSchema, tensors: Sequence[Layout | None], attrs: Attrs) -> Call:
        layouts = [x and Layout(x.shape, x.dtype, x.strides) for x in tensors]
        calls.append(infer(schema, layouts, attrs))
        require_modest_call(calls[-1])
        return calls[-1]

    try_decomposition(entry.call, on_part)
    for call in calls:
        yield from _parts(Entry(call, entry.count), device)


def _view_copies(entry: Entry) -> Iterator[Entry]:
    """The calls that read an entry's views, for a workload whose own device took views."""
    for x in entry.call.inputs.values():
        if not x.contiguous and min(x.strides) >= 0:
            width = x.dtype.itemsize
            attrs = {"shape": x.shape, "strides": tuple(stride // width for stride in x.strides)}
            buffer = Layout([span(x) // width], x.dtype)
            yield Entry(make_call(view_ops.read, {"x": buffer}, attrs), entry.count)
