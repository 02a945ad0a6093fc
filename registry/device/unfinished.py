"""Queued work that the program has not waited for.

The host arrays that it copies into must stay alive, and its errors must be reported at exit.
"""

import os
import threading
from collections import deque
from typing import Any
from weakref import WeakKeyDictionary

from ..core.exits import wait_at_exit
from ..core.forks import delaying_forks
from ..core.spec import Array
from .contexts import Context

# For each context, the ids of the streams that have been given work since they were waited for.
_streams: dict[Context, set[int]] = {}
# For each context and then each stream's id, the queued downloads with the event after each.
_downloads: WeakKeyDictionary[Context, dict[int, deque[tuple[Any, Array]]]] = WeakKeyDictionary()
# This keeps a download from joining a queue that another thread is dropping as empty.
_lock = threading.RLock()


def note_work(context: Context, stream: Any) -> None:
    """Remember that a stream has been given work."""
    if not _streams:
        wait_at_exit(_finish_all)
    _streams.setdefault(context, set()).add(id(stream))


def hold_until_copied(context: Context, stream: Any, target: Array) -> None:
    """Keep the target of a queued download alive, even if the program drops it."""
    if not context.runtime.tracks_unfinished_work:
        download = context.runtime.record_event(stream), target
        with delaying_forks(), _lock:
            _downloads.setdefault(context, {}).setdefault(id(stream), deque()).append(download)
        note_work(context, stream)
        release_copied(context)


def release_copied(context: Context) -> None:
    """Let go of the targets of the downloads that have ended."""
    queues = _downloads.get(context, {})
    for number, queue in list(queues.items()):
        # A download stays in its queue while it is polled, since the runtime may raise.
        while True:
            with delaying_forks(), _lock:
                if not queue:
                    if queues.get(number) is queue:
                        del queues[number]
                    break
                oldest = queue[0]
            if not context.runtime.poll_event(oldest[0], False):
                break
            with delaying_forks(), _lock:
                if queue and queue[0] is oldest:
                    queue.popleft()


def note_wait(context: Context, stream: Any = None) -> None:
    """Forget the work of one stream, or of all of them, after the program has waited for it."""
    if (streams := _streams.get(context)) is None:
        return
    release_copied(context)
    unfinished = _downloads.get(context, {})
    for number in list(streams) if stream is None else [id(stream)]:
        if number not in unfinished:
            streams.discard(number)
    if not streams:
        _streams.pop(context, None)


def _finish_all() -> None:
    for context in list(_streams):
        context.runtime.synchronize(context.device.index)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_streams.clear)
    os.register_at_fork(after_in_child=_downloads.clear)
