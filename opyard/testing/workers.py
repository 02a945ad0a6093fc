"""Runs kernels in another process, so that a check survives their crashes and hangs."""

import io
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any, Self, TypeVar

from ..registry import Device, Kernel
from .faults import CRASH, HANG, FaultError
from .modules import from_anywhere
from .serving import CANNOT_LOAD, identity_of, read_message, write_message

Result = TypeVar("Result")

DEFAULT_TIMEOUT = 60.0
_PROGRAM = (
    "import pickle, sys; sys.path[:], imports = pickle.load(sys.stdin.buffer); "
    "from opyard.testing.serving import serve; serve(imports)"
)
# A worker ends itself when a launch takes too long. The parent steps in only if it can't, as when
# it is stuck in a driver, and allows for the start of the process and for all of a job's launches.
_SECONDS_TO_START, _MOST_LAUNCHES_PER_JOB = 120, 5
_SECONDS_TO_END = 5
_LONGEST_TIMEOUT = 1e6
_FRAMES_SHOWN = 3


class Runner:
    """Runs jobs in this process. A job's first argument is a function to call before a launch."""

    timeout: float | None = None

    def call(
        self, job: Callable[..., Result], *arguments: Any, patience: int = 1
    ) -> Result | FaultError:
        return job(lambda: None, *arguments)

    def restart(self) -> None:
        """Start afresh, so that what a faulty kernel has damaged is not blamed on the next."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restart()


IN_PROCESS = Runner()


def runner_for(isolated: bool, timeout: float, imports: Sequence[str]) -> Runner:
    if (
        isinstance(timeout, bool)
        or not isinstance(timeout, int | float)
        or not 0 < timeout <= _LONGEST_TIMEOUT
    ):
        raise ValueError(f"timeout must be above 0 and at most a million seconds, not {timeout!r}")
    return Worker(timeout, imports) if isolated else IN_PROCESS


class Worker(Runner):
    """A new Python process, since a driver that has been started does not survive a fork."""

    def __init__(self, timeout: float, imports: Sequence[str]) -> None:
        self.timeout, self._imports = timeout, list(map(from_anywhere, imports))
        self._process: subprocess.Popen[bytes] | None = None
        self._has_warned = False

    def call(
        self, job: Callable[..., Result], *arguments: Any, patience: int = 1
    ) -> Result | FaultError:
        limit, request = (self.timeout or DEFAULT_TIMEOUT) * patience, io.BytesIO()
        try:
            _Pickler(request, pickle.HIGHEST_PROTOCOL).dump((job, arguments, limit))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            return self._call_here(str(error), job, arguments)
        process = self._process or self._start()
        assert process.stdin is not None
        try:
            with suppress(OSError):  # If the worker has died, its last words say why.
                write_message(process.stdin, request.getvalue())
            reply = self._replies.get(timeout=_SECONDS_TO_START + _MOST_LAUNCHES_PER_JOB * limit)
        except queue.Empty:
            reply = "Timeout"
        except BaseException:
            process.kill()
            raise
        if isinstance(reply, str):
            return _fault(reply, self._stop(), limit)
        result: Result = pickle.loads(reply)
        if isinstance(result, tuple) and result[:1] == (CANNOT_LOAD,):
            return self._call_here(result[1], job, arguments)
        return result

    def restart(self) -> None:
        self._stop()

    def _call_here(
        self, reason: str, job: Callable[..., Result], arguments: Sequence[Any]
    ) -> Result | FaultError:
        if not self._has_warned:
            message = f"opyard: running kernels in this process, since a new one can't: {reason}"
            print(message, file=sys.stderr)
            self._has_warned = True
        return super().call(job, *arguments)

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-c", _PROGRAM]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin is not None
        self._process = process
        self._replies: queue.SimpleQueue[bytes | str] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(process.stdout, self._replies), daemon=True).start()
        pickle.dump((sys.path, self._imports), process.stdin)
        return process

    def _stop(self) -> int | None:
        """The worker's exit status, unless it won't end."""
        process, self._process = self._process, None
        if process is None or process.stdin is None:
            return None
        with suppress(OSError):
            process.stdin.close()
        for _ in range(2):
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_SECONDS_TO_END)
            process.kill()
        return None


class _Pickler(pickle.Pickler):
    """Kernels and devices go by name, for the worker to find among its own."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Kernel):
            return identity_of(value)
        return str(value) if isinstance(value, Device) else None


def _forward(stream: IO[bytes], replies: "queue.SimpleQueue[bytes | str]") -> None:
    with stream:
        while isinstance(message := read_message(stream), bytes):
            replies.put(message)
        replies.put(message)


def _fault(last_words: str, status: int | None, limit: float) -> FaultError:
    """`last_words` is what Python's faulthandler wrote: a heading, and then each thread's stack."""
    frames = [line.strip() for line in last_words.splitlines() if line.startswith("  File")]
    own = ("/opyard/", "\\opyard\\", "<string>", "threading.py")
    theirs = [frame for frame in frames if not any(part in frame for part in own)]
    where = "".join(f"\n  {frame}" for frame in theirs[:_FRAMES_SHOWN])
    if last_words.startswith("Timeout"):
        return FaultError(HANG, f"The launch did not end within {limit:g} seconds.{where}")
    signals = {-each.value: f"signal {each.name}" for each in signal.Signals}
    ending = signals.get(status or 0, f"exit status {status}")
    return FaultError(CRASH, f"The process crashed, with {ending}.{where}")
