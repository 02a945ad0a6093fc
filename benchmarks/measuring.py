"""Measure rows: everyone prepares, and then they take short turns."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from .calls import Stored, flat_outputs
from .contenders.ours import public_call
from .goals import BARE, OURS, Outcome, Result
from .processes import ContenderError, Process
from .rows import Row
from .worker import Task

_TURN_SECONDS = 0.03
# A peer this far behind the fastest cannot decide the row.
_FAR_BEHIND = 5
_LARGEST_FROM = 2**25


@contextmanager
def started(names: Sequence[str], cache: Path) -> Iterator[dict[str, Process]]:
    """The contenders' processes. Their logs, and what their compilers cache, go in `cache`."""
    cache.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache / "torch"))
    # Helper processes of the compiler would keep running while their parent is stopped.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "jax"))
    with ExitStack() as stack:
        processes = {name: Process(name, cache) for name in names}
        for process in processes.values():
            stack.callback(process.close)
        yield processes


def measure(
    row: Row, processes: Mapping[str, Process], rounds: int, smaller: Result | None = None
) -> Result:
    """Each contender's time is the least of its medians over the rounds.

    `smaller` is the same case at its next smaller size, which can spare a slow peer the largest.
    """
    result = Result(row.name, row.size, row.bound)
    spared = _far_behind(smaller) if smaller and row.size >= _LARGEST_FROM else set()
    with tempfile.TemporaryDirectory() as folder:
        task = _task(row, Path(folder), checked=bool(processes.keys() - {OURS, BARE}))
        for name, process in processes.items():
            if name in spared:
                note = f"skipped: over {_FAR_BEHIND}x behind the fastest peer at the size before"
                result.outcomes[name] = Outcome(note=note)
            else:
                unchecked = task._replace(expected=None)
                result.outcomes[name] = _prepare(process, unchecked if name == BARE else task)
    # The trials only chose the spellings and found the slow peers. They lie too far apart in time.
    slow = _far_behind(result)
    turns: dict[str, list[float]] = {name: [] for name in result.times if name not in slow}
    for _ in range(rounds):
        for name, medians in turns.items():
            medians.append(processes[name].ask("time", _TURN_SECONDS))
            result.outcomes[name].seconds = min(medians)
    return result


def _task(row: Row, folder: Path, checked: bool) -> Task:
    call = row.case.build(row.shape)
    expected = None
    if checked:
        outputs = [np.asarray(output) for output in flat_outputs(public_call(call)())]
        expected = Stored.write(folder / "expected", outputs)
    tensors = Stored.write(folder / "tensors", call.tensors)
    return Task(call.op, tensors, call.attrs, call.view, expected)


def _prepare(process: Process, task: Task) -> Outcome:
    try:
        outcome: Outcome = process.ask("prepare", task)
    except ContenderError as error:
        return Outcome(note=str(error))
    return outcome


def _far_behind(result: Result) -> set[str]:
    if result.fastest_peer is None:
        return set()
    limit = _FAR_BEHIND * result.times[result.fastest_peer]
    return {name for name, seconds in result.times.items() if seconds > limit} - {OURS, BARE}
