"""Holds Ctrl-C back during a short piece of work that could not be taken up again."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def delaying_signals() -> Iterator[None]:
    """Run Python's signal handlers after a block, and not in the middle of it.

    A module that is cut short has registered some of its ops or kernels, and would be refused as
    a duplicate each time that it was imported again.
    """
    # Only the main thread runs handlers, and only it may set them.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = signal.valid_signals() if is_main else ()
    handlers = {int(n): handler for n in numbers if callable(handler := signal.getsignal(n))}
    received: dict[int, FrameType | None] = {}
    is_delaying = True

    def receive(number: int, frame: FrameType | None) -> None:
        if is_delaying:
            received[number] = frame
        else:  # Another signal has kept this one's own handler from being restored.
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, receive)
        yield
    finally:
        is_delaying = False
        for number, handler in handlers.items():
            if signal.getsignal(number) is receive:
                signal.signal(number, handler)
        for number, frame in received.items():
            handlers[number](number, frame)
