"""What runs in a contender's process: choose its best spelling of a call, then time that."""

import gc
import math
import os
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from opyard.timing import time_calls

from . import contenders
from .agreement import DisagreementError, compare
from .calls import Call, Stored, flat_outputs
from .goals import FAR_BEHIND, NO_SUCH_OP, Outcome

_TRIAL_SECONDS = 0.004


class Task(NamedTuple):
    """A call with its tensors on disk. With no `expected` outputs, nothing is checked.

    A `spelling` that the contender knows spares it the trial of the others. One whose first call
    takes longer than `hopeless_seconds` is dropped.
    """

    op: str
    tensors: Stored
    attrs: Mapping[str, Any]
    view: str | None
    expected: Stored | None
    spelling: str = ""
    hopeless_seconds: float = math.inf


def describe(error: Exception) -> str:
    """One short line for the report."""
    line = next(iter(str(error).strip().splitlines()), "")[:120]
    return line if isinstance(error, DisagreementError) else f"{type(error).__name__}: {line}"


def _trial_times(functions: list[Callable[[], Any]]) -> list[float]:
    """Quick spellings are tried again, since one disturbance can cover a whole trial."""
    times = [time_calls(function, _TRIAL_SECONDS).median for function in functions]
    for _ in range(2 if len(functions) > 1 else 0):
        for index, function in enumerate(functions):
            if times[index] < 10 * _TRIAL_SECONDS:
                times[index] = min(times[index], time_calls(function, _TRIAL_SECONDS).median)
    return times


class Session:
    """The driver calls these methods by name."""

    def __init__(self) -> None:
        self._function: Callable[[], Any] | None = None

    def load(self, name: str) -> str:
        self._contender = contenders.load(name)
        # glibc serves large blocks from fresh pages until it has freed one of that size. Settle
        # this now, so that a row's time does not depend on the rows before it.
        np.empty(2**25 - 2**16, np.uint8)
        gc.freeze()
        return self._contender.version

    def compile(self, task: Task) -> None:
        call = Call(task.op, task.tensors.read(), task.attrs, task.view)
        for spelling in self._contender.spellings(call):
            # A spelling that fails is reported by the run that times it.
            with suppress(Exception):
                spelling.prepare()()

    def prepare(self, task: Task) -> Outcome:
        self._function = None
        call = Call(task.op, task.tensors.read(), task.attrs, task.view)
        candidates = []
        reasons: list[str] = []
        spellings = list(self._contender.spellings(call))
        for name, prepare in [s for s in spellings if s.name == task.spelling] or spellings:
            try:
                function = prepare()
                start = time.perf_counter()
                result = function()
                if time.perf_counter() - start > task.hopeless_seconds:
                    reasons.insert(0, FAR_BEHIND)
                    continue
                note = self._check(call, result, task.expected)
            except Exception as error:  # Whatever a library raises is a finding, to be reported.
                reasons.append(describe(error))
            else:
                candidates.append((function, Outcome(None, name, note)))
        if not candidates:
            return Outcome(note=reasons[0] if reasons else NO_SUCH_OP)
        times = _trial_times([function for function, _ in candidates])
        self._function, outcome = candidates[times.index(min(times))]
        outcome.seconds = min(times)
        return outcome

    def time(self, budget: float) -> float:
        assert self._function is not None
        return time_calls(self._function, budget).median

    def _check(self, call: Call, result: Any, expected: Stored | None) -> str:
        if expected is None:
            return ""
        outputs = [self._contender.to_numpy(output) for output in flat_outputs(result)]
        return compare(call, expected.read(), outputs)


def serve(connection: Connection, log: str) -> None:
    """Answer (method, argument) requests until the driver hangs up."""
    # The libraries' chatter, some of it from C++, would tear the progress bar.
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    warnings.simplefilter("ignore")
    session = Session()
    while True:
        try:
            method, argument = connection.recv()
        except EOFError:
            return
        try:
            connection.send((getattr(session, method)(argument), None))
        except Exception as error:
            connection.send((None, describe(error)))
