"""Vector clocks that share their structure, so that their cost does not grow with the streams.

A clock maps each stream's slot, a number from 1, to a ticket. It is an immutable binary tree, in
which the bits of a slot below its highest spell the path to that slot's node.
"""

from collections.abc import Iterator
from typing import TypeAlias

# A ticket and two subtrees. None stands for a tree whose tickets are all 0.
Clock: TypeAlias = "tuple[int, Clock, Clock] | None"

_ZERO = (0, None, None)


def ticket_at(clock: Clock, slot: int) -> int:
    while clock and slot > 1:
        clock, slot = clock[2] if slot & 1 else clock[1], slot >> 1
    return clock[0] if clock else 0


def with_ticket(clock: Clock, slot: int, ticket: int) -> Clock:
    """The clock with one slot raised to at least this ticket."""
    own, even, odd = clock or _ZERO
    if slot == 1:
        return clock if own >= ticket else (ticket, even, odd)
    if slot & 1:
        return own, even, with_ticket(odd, slot >> 1, ticket)
    return own, with_ticket(even, slot >> 1, ticket), odd


def merged(old: Clock, new: Clock) -> Clock:
    """The later ticket for each slot. Only the subtrees that the two don't share are visited."""
    if old is new or old is None or new is None:
        return new or old
    own, even, odd = max(old[0], new[0]), merged(old[1], new[1]), merged(old[2], new[2])
    for clock in (new, old):
        if own == clock[0] and even is clock[1] and odd is clock[2]:
            return clock
    return own, even, odd


def advanced_slots(old: Clock, new: Clock, path: int = 0, top: int = 1) -> Iterator[int]:
    """The slots whose tickets are later in `new`."""
    if new is None or new is old:
        return
    old = old or _ZERO
    if new[0] > old[0]:
        yield top | path
    yield from advanced_slots(old[1], new[1], path, top << 1)
    yield from advanced_slots(old[2], new[2], path | top, top << 1)
