"""What is certain to happen before what: a vector clock for each stream.

A race is found from what the program has ordered, never from the order in which work ran.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from .reports import RaceError

# For each stream, the ticket of the last of its work that is certain to be done.
Clock: TypeAlias = dict["Stream", int]


@dataclass(eq=False)
class Timeline:
    """One device's work, numbered by tickets. The host has waited for all of it up to `waited`."""

    name: str
    index: int
    tickets: int = 0
    waited: int = 0
    streams: int = 0


class Stream:
    """`last`, `waited` and `polled` are tickets: its newest, and how far the host got with it."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.number = timeline, timeline.streams
        timeline.streams += 1
        self.clock: Clock = {}
        self.last = self.waited = self.polled = 0

    def next_ticket(self) -> int:
        self.timeline.tickets += 1
        self.last = self.timeline.tickets
        return self.last

    def host_saw(self, ticket: int) -> bool:
        return ticket <= max(self.waited, self.timeline.waited)

    def follows(self, access: "Access") -> bool:
        """Whether the next work on this stream is certain to come after that access."""
        other, ticket = access.stream, access.ticket
        return other is self or other.host_saw(ticket) or ticket <= self.clock.get(other, 0)

    def record(self) -> "Event":
        return Event(self, {**self.clock, self: self.last})

    def wait(self, event: "Event") -> None:
        self.next_ticket()
        streams = (self.clock.keys() | event.clock.keys()) - {self}
        merged = {s: max(self.clock.get(s, 0), event.clock.get(s, 0)) for s in streams}
        self.clock = {s: ticket for s, ticket in merged.items() if not s.host_saw(ticket)}

    def __str__(self) -> str:
        name = f"stream {self.number}" if self.number else "the default stream"
        return f"{name} of {self.timeline.name}"


class Event(NamedTuple):
    stream: Stream
    clock: Clock


class Access(NamedTuple):
    """One piece of queued work, and the user's line that queued it."""

    op: str
    line: str
    stream: Stream
    ticket: int

    @property
    def seen(self) -> bool:
        """Whether the host has waited for it."""
        return self.stream.host_saw(self.ticket)

    def __str__(self) -> str:
        return f"{self.op}, queued on {self.stream} at {self.line}"


@dataclass
class History:
    """A buffer's last write, and each stream's last read since then, oldest first."""

    write: Access | None = None
    reads: dict[Stream, Access] = field(default_factory=dict)

    def require_order(self, access: Access, writes: bool, buffer: object) -> None:
        rivals = [("written", self.write)] if self.write else []
        if writes:
            rivals += [("read", read) for read in self.reads.values()]
        for verb, rival in rivals:
            if not access.stream.follows(rival):
                raise RaceError(
                    f"{access.op}: a race on {buffer}.\n"
                    f"  It is {verb} by {rival},\n"
                    f"  and {'written' if writes else 'read'} by {access}.\n"
                    "  Nothing orders the two: make the second stream wait with wait_stream or "
                    "wait_event, or synchronize the first."
                )

    def add_read(self, access: Access) -> None:
        self.reads.pop(access.stream, None)
        # Whatever follows this read follows those before it, so short-lived streams don't pile up.
        while self.reads and access.stream.follows(oldest := next(iter(self.reads.values()))):
            del self.reads[oldest.stream]
        self.reads[access.stream] = access

    def add_write(self, access: Access) -> None:
        self.write, self.reads = access, {}
