"""Streams and events: which work is certain to happen before which.

Each piece of work on a device gets the next ticket. A stream's clock holds, for every other stream,
the last ticket that it has waited for.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from .clocks import Clock, merged, ticket_at, with_ticket
from .reports import Site, line_of


@dataclass(eq=False)
class Timeline:
    """One device's tickets.

    The host has waited for all work up to `synchronized`, and for all that `host_clock` covers.
    """

    name: str
    index: int
    tickets: int = 0
    synchronized: int = 0
    host_clock: Clock = None
    streams: int = 0
    free_slots: list[int] = field(default_factory=list)


class Stream:
    """`last` is its newest ticket, and `recorded` and `polled` were when it last had those done."""

    slot = 0

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.number = timeline, timeline.streams
        self.clock: Clock = None
        self.last = self.recorded = self.polled = 0
        timeline.streams += 1
        self.slot = timeline.free_slots.pop() if timeline.free_slots else timeline.streams

    def __del__(self) -> None:
        # No record of its work is left, and the next stream's tickets will all be later.
        if self.slot:
            self.timeline.free_slots.append(self.slot)

    def host_saw(self, ticket: int) -> bool:
        timeline = self.timeline
        return ticket <= timeline.synchronized or ticket <= ticket_at(
            timeline.host_clock, self.slot
        )

    def follows(self, access: "Access") -> bool:
        """Whether the next work on this stream is certain to come after that access."""
        other, ticket = access.stream, access.ticket
        return other is self or ticket <= ticket_at(self.clock, other.slot) or access.seen

    def record(self) -> "Event":
        # Taking in the host's clock orders nothing new, but it keeps the two trees shared.
        known = merged(self.clock, self.timeline.host_clock)
        self.clock, self.recorded = with_ticket(known, self.slot, self.last), self.last
        return Event(self, self.last, self.clock)

    def wait(self, event: "Event") -> None:
        self.last = self.timeline.tickets = self.timeline.tickets + 1
        self.clock = merged(self.clock, event.clock)

    def __str__(self) -> str:
        name = f"stream {self.number}" if self.number else "the default stream"
        return f"{name} of {self.timeline.name}"


class Event(NamedTuple):
    stream: Stream
    ticket: int
    clock: Clock


class Access:
    """The next piece of work on a stream, and the user's line that queued it.

    `last_event` is the ticket of the last event that was recorded on the stream before it.
    """

    __slots__ = ("last_event", "op", "site", "stream", "ticket")

    def __init__(self, op: str, site: Site, stream: Stream) -> None:
        timeline = stream.timeline
        self.ticket = stream.last = timeline.tickets = timeline.tickets + 1
        self.op, self.site, self.stream = op, site, stream
        self.last_event = stream.recorded

    @property
    def seen(self) -> bool:
        """Whether the host has waited for it."""
        return self.stream.host_saw(self.ticket)

    def __str__(self) -> str:
        return f"{self.op}, queued on {self.stream} at {line_of(self.site)}"
