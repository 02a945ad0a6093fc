"""Queued work that the program has not waited for.

The host arrays that it copies into must stay alive, and its errors must be reported at exit.
"""

import os
from collections import deque
from typing import Any

from ..core.exits import wait_at_exit
from ..core.spec import Array
from .contexts import Context

# For each context and then each stream's id, the queued downloads with the event after each.
_streams: dict[Context, dict[int, deque[tuple[Any, Array]]]] = {}


def note_work(context: Context, stream: Any) -> deque[tuple[Any, Array]]:
    """Remember that a stream has been given work, and return its queued downloads."""
    if not _streams:
        wait_at_exit(_finish_all)
    return _streams.setdefault(context, {}).setdefault(id(stream), deque())


def hold_until_copied(context: Context, stream: Any, target: Array) -> None:
    """Keep the target of a queued download alive, even if the program drops it."""
    if not context.runtime.tracks_unfinished_work:
        release_copied(context)
        note_work(context, stream).append((context.runtime.record_event(stream), target))


def release_copied(context: Context) -> None:
    """Let go of the targets of the downloads that have ended."""
    for downloads in list(_streams.get(context, {}).values()):
        for _ in range(len(downloads)):
            try:
                event, target = downloads.popleft()
            except IndexError:  # Another thread has taken the last.
                break
            if not context.runtime.poll_event(event, False):
                downloads.appendleft((event, target))
                break


def note_wait(context: Context, stream: Any = None) -> None:
    """Forget the work of one stream, or of all of them, after the program has waited for it."""
    if (streams := _streams.get(context)) is None:
        return
    release_copied(context)
    for number in list(streams) if stream is None else [id(stream)]:
        if not streams.get(number):
            streams.pop(number, None)
    if not streams:
        _streams.pop(context, None)


def _finish_all() -> None:
    for context in list(_streams):
        context.runtime.synchronize(context.device.index)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_streams.clear)
