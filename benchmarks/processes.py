"""A process for each contender, stopped between its turns so that its threads cannot spin."""

import multiprocessing
import os
import signal
from pathlib import Path
from typing import Any

from .worker import serve


class ContenderError(Exception):
    """The contender could not do what was asked."""


class Process:
    """Starts on first use, and again after a crash."""

    def __init__(self, name: str, logs: Path) -> None:
        self.name = name
        self.version: str | None = None
        self._log = logs / f"{name}.log"
        self._process: Any = None
        self._load_failure: str | None = None

    def ask(self, method: str, argument: Any) -> Any:
        """Wake the process, call a method of its `Session`, and stop it again."""
        if self._load_failure is not None:
            raise ContenderError(self._load_failure)
        if self._process is None:
            self._start()
        try:
            os.kill(self._process.pid, signal.SIGCONT)
            self._connection.send((method, argument))
            answer, failure = self._connection.recv()
        except (EOFError, ConnectionError, ProcessLookupError):
            self.close()
            raise ContenderError("its process crashed") from None
        os.kill(self._process.pid, signal.SIGSTOP)
        if failure is not None:
            raise ContenderError(failure)
        return answer

    def close(self) -> None:
        if self._process is not None:
            # Hanging up lets it tidy up and leave, unless it is in the middle of something.
            self._connection.close()
            if self._process.is_alive():
                os.kill(self._process.pid, signal.SIGCONT)
            self._process.join(timeout=2)
            self._process.kill()
            self._process.join()
            self._process = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, far_end = context.Pipe()
        self._process = context.Process(target=serve, args=(far_end, str(self._log)))
        self._process.start()
        far_end.close()
        try:
            self.version = self.ask("load", self.name)
        except ContenderError as error:
            self._load_failure = str(error)
            raise
