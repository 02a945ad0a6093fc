"""The worker process's side: it runs jobs until its input ends, or until a kernel ends it."""

import faulthandler
import io
import os
import pickle
import re
import signal
import sys
from collections.abc import Sequence
from typing import IO, Any

from ..registry import Kernel, as_device, kernels
from .faults import describe
from .modules import load_module

CANNOT_LOAD = "can't load"
# A message starts with this byte and its length. Anything else is text from the faulthandler.
_MARK, _LENGTH_BYTES = b"\0", 8


def write_message(stream: IO[bytes], data: bytes) -> None:
    stream.write(_MARK + len(data).to_bytes(_LENGTH_BYTES))
    stream.write(data)
    stream.flush()


def read_message(stream: IO[bytes]) -> bytes | str:
    """The next message, or if there is none, the text that is left."""
    if (first := stream.read(1)) != _MARK:
        return (first + stream.read()).decode(errors="replace")
    length = int.from_bytes(stream.read(_LENGTH_BYTES))
    data = stream.read(length)
    return data if length and len(data) == length else ""


def identity_of(kernel: Kernel) -> tuple[Any, ...]:
    """What is the same for a kernel in any process."""
    return *kernel.key, re.sub(" at 0x[0-9a-fA-F]+", "", kernel.source)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, identity: Any) -> Any:
        if isinstance(identity, str):
            return as_device(identity)
        for kernel in kernels(*identity[:3]):
            if identity_of(kernel) == identity:
                return kernel
        raise LookupError(f"it has no such kernel of {identity[0]} on {identity[1]}")


def serve(imports: Sequence[str]) -> None:
    """Whatever kernels print goes to standard error, and only the parent answers Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdin, sys.stdout = io.StringIO(), sys.stderr
    faulthandler.enable(replies)
    problem = None
    try:
        for source in imports:
            load_module(source)
    except (Exception, SystemExit) as error:
        problem = describe(error)
    while isinstance(request := read_message(requests), bytes):
        reply = (CANNOT_LOAD, problem) if problem else _answer(request, replies)
        write_message(replies, pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
    faulthandler.disable()
    replies.close()


def _answer(request: bytes, replies: IO[bytes]) -> Any:
    try:
        job, arguments, limit = _Unpickler(io.BytesIO(request)).load()
    except Exception as error:
        return CANNOT_LOAD, describe(error)

    def restart_clock() -> None:
        # This watchdog is a thread of C code, so it ends even a kernel that holds the GIL.
        faulthandler.dump_traceback_later(limit, file=replies, exit=True)

    try:
        return job(restart_clock, *arguments)
    finally:
        faulthandler.cancel_dump_traceback_later()
