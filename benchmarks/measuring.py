"""Measure rows: everyone prepares, and then they take short turns."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from .calls import Stored, flat_outputs
from .contenders.ours import public_call
from .goals import BARE, FAR_BEHIND, OURS, SMALL_CALL, Outcome, Result
from .processes import ContenderError, Process
from .rows import Row
from .worker import Task

_COMPILERS = ("torch.compile", "torchao.compile")
_EAGER = ("torch", "torchao", "paddle", "numpy")
_TURN_SECONDS = 0.025
_FAR_BEHIND = 5
_LEAST_HOPELESS_SECONDS = 0.05
_LEAST_TELLING_SIZE = 2**18
_LARGE_FROM, _LARGEST_FROM = 2**24, 2**25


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


def fill_caches(rows: Sequence[Row], peers: Sequence[str], cache: Path) -> None:
    """Have the contenders that keep compiled code compile every spelling, and time nothing."""
    with started([OURS, *(name for name in peers if name in _COMPILERS)], cache) as processes:
        for row in rows:
            print(row.name, flush=True)
            with tempfile.TemporaryDirectory() as folder:
                task = _task(row, Path(folder), checked=False)
                for process in processes.values():
                    with suppress(ContenderError):
                        process.ask("compile", task)


def measure(
    row: Row,
    processes: Mapping[str, Process],
    rounds: int,
    smaller: Result | None = None,
    bare_spelling: str = "",
) -> Result:
    """Each contender's time is the least of its medians over the rounds.

    `smaller` is the same case at its next smaller size, which can spare a slow peer this one.
    `bare_spelling` is the form of the bare loop that an earlier run found best.
    """
    result = Result(row.name, row.size, row.bound)
    with tempfile.TemporaryDirectory() as folder:
        task = _task(row, Path(folder), checked=bool(processes.keys() - {OURS, BARE}))
        for name, process in processes.items():
            if smaller and _is_spared(name, row.size, smaller):
                result.outcomes[name] = Outcome(note=FAR_BEHIND)
                continue
            own_task = task
            if name == BARE:
                own_task = task._replace(expected=None, spelling=bare_spelling)
            elif name in _EAGER and result.fastest_peer:
                # A first call is slower than later ones, so it gets twice the allowance.
                limit = 2 * _FAR_BEHIND * result.times[result.fastest_peer]
                own_task = task._replace(hopeless_seconds=max(limit, _LEAST_HOPELESS_SECONDS))
            with _noting_failure(result, name):
                result.outcomes[name] = process.ask("prepare", own_task)
    _take_turns(result, processes, rounds)
    return result


def _is_spared(peer: str, size: int, smaller: Result) -> bool:
    """Whether a peer is so far behind on a smaller shape that it can't win on this one.

    Those that compile can lose to overheads that a large shape hides, so they are seldom spared.
    """
    if smaller.size < _LEAST_TELLING_SIZE or size < (
        _LARGE_FROM if peer in _EAGER else _LARGEST_FROM
    ):
        return False
    return peer in _behind(smaller, _FAR_BEHIND) or smaller.outcomes[peer].note == FAR_BEHIND


def _take_turns(result: Result, processes: Mapping[str, Process], rounds: int) -> None:
    """Replace the times of the trials, which lie too far apart, with ones taken close together."""
    medians: dict[str, list[float]] = {name: [] for name in result.times}
    for done in range(rounds):
        # Peers that cannot decide the row drop out, but one short trial is not enough for that.
        times = result.times
        resting = {n for n in _behind(result, _FAR_BEHIND) if done or times[n] > _TURN_SECONDS}
        if done >= 2 and result.bound != SMALL_CALL:
            resting = _behind(result, 2)
        for name in (name for name in times if name not in resting):
            with _noting_failure(result, name):
                medians[name].append(processes[name].ask("time", _TURN_SECONDS))
                result.outcomes[name].seconds = min(medians[name])


@contextmanager
def _noting_failure(result: Result, name: str) -> Iterator[None]:
    try:
        yield
    except ContenderError as error:
        result.outcomes[name] = Outcome(note=str(error))


def _task(row: Row, folder: Path, checked: bool) -> Task:
    call = row.case.build(row.shape)
    expected = None
    if checked:
        outputs = [np.asarray(output) for output in flat_outputs(public_call(call)())]
        expected = Stored.write(folder / "expected", outputs)
    tensors = Stored.write(folder / "tensors", call.tensors)
    return Task(call.op, tensors, call.attrs, call.view, expected)


def _behind(result: Result, factor: float) -> set[str]:
    """The peers that take over `factor` times as long as the fastest."""
    if result.fastest_peer is None:
        return set()
    limit = factor * result.times[result.fastest_peer]
    return {name for name, seconds in result.times.items() if seconds > limit} - {OURS, BARE}
