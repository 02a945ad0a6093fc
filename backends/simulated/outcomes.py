"""Errors and downloads of work that has run. The host gets them only when it waits for the work."""

import weakref
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ...registry import Array
from .clocks import Clock, advanced_slots
from .ordering import Access, Timeline
from .reports import RaceError, amend

_ERRORS_KEPT_BETWEEN_EVENTS = 8


@dataclass
class Failure:
    """An error that no wait has raised yet. It is `inherited` if an input had already failed.

    `omitted` counts the failures that came right after it and were not kept.
    """

    access: Access
    error: Exception
    inherited: bool = False
    omitted: int = 0


class Download(NamedTuple):
    """Bytes that are due in a host array, which holds only `poison` until then."""

    access: Access
    target: weakref.ref[Array]
    data: Array
    poison: int


class Outcomes:
    """They are filed by their stream's slot, in the order of their tickets."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._failures: dict[int, deque[Failure]] = {}
        self._downloads: dict[int, OrderedDict[int, Download]] = {}
        # The slot and ticket of each download whose target has died. Finalisers add to it.
        self._abandoned: deque[tuple[int, int]] = deque()
        self._host_clock_at_last_wait: Clock = None

    @property
    def has_failures(self) -> bool:
        return bool(self._failures)

    def add_failure(self, failure: Failure) -> None:
        kept = self._failures.setdefault(failure.access.stream.slot, deque())
        # With no event between two failures, any wait that covers the second covers the first.
        is_full = len(kept) >= _ERRORS_KEPT_BETWEEN_EVENTS
        if is_full and kept[-1].access.last_event == failure.access.last_event:
            kept[-1].omitted += 1
        else:
            kept.append(failure)

    def add_download(self, access: Access, target: Array, data: Array, poison: int) -> None:
        self._forget_abandoned()
        abandoned, slot, ticket = self._abandoned, access.stream.slot, access.ticket
        watch = weakref.ref(target, lambda _: abandoned.append((slot, ticket)))
        download = Download(access, watch, data.copy(), poison)
        self._downloads.setdefault(slot, OrderedDict())[ticket] = download

    def collect(self, *, from_all_streams: bool, after: int = 0) -> Exception | None:
        """Finish the downloads that the host has now waited for, and return the first error.

        The errors of tickets up to `after` are dropped.
        """
        host_clock, failures = self._timeline.host_clock, []
        if self._failures or self._downloads:
            self._forget_abandoned()
            slots: Iterable[int] = advanced_slots(self._host_clock_at_last_wait, host_clock)
            for slot in {*self._failures, *self._downloads} if from_all_streams else slots:
                failures += self._finish_downloads(slot) + self._take_failures(slot)
        self._host_clock_at_last_wait = host_clock
        failures = [failure for failure in failures if failure.access.ticket > after]
        return _as_one_error(failures) if failures else None

    def _take_failures(self, slot: int) -> list[Failure]:
        kept, seen = self._failures.get(slot), []
        while kept and kept[0].access.seen:
            seen.append(kept.popleft())
        if not kept:
            self._failures.pop(slot, None)
        return seen

    def _finish_downloads(self, slot: int) -> list[Failure]:
        failures = []
        while due := self._downloads.get(slot):
            access, watch, data, poison = next(iter(due.values()))
            if not access.seen:
                break
            if (target := watch()) is not None and target.size:
                # It holds the data already if Ctrl-C stopped an earlier wait just after the copy.
                if not (target.min() == target.max() == poison or (target == data).all()):
                    failures.append(Failure(access, _changed_target()))
                target[:] = data
            self._forget_download(slot, access.ticket)
        return failures

    def _forget_abandoned(self) -> None:
        while self._abandoned:
            self._forget_download(*self._abandoned.popleft())

    def _forget_download(self, slot: int, ticket: int) -> None:
        if (due := self._downloads.get(slot)) is not None:
            due.pop(ticket, None)
            if not due:
                del self._downloads[slot]


def _changed_target() -> RaceError:
    return RaceError(
        "the host changed an array while a download into it was queued. Wait for the stream "
        "before using the result of to_host(..., non_blocking=True)."
    )


def _as_one_error(failures: list[Failure]) -> Exception:
    """The earliest error, with the others as notes."""
    first, *later = sorted(failures, key=lambda failure: failure.access.ticket)
    amend(first.error, first.access.op, f"This error is from {first.access}.")
    for other in later:
        if not other.inherited:
            first.error.add_note(f"Later, {other.access}, failed too: {other.error}")
    if omitted := sum(failure.omitted for failure in failures):
        first.error.add_note(f"Another {omitted:,} launches failed after those.")
    return first.error
