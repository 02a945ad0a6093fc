"""Writes the files of weights. Each one depends only on the source, so any machine can write it."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .. import Spec, default_float_mode, get_num_threads, use_device
from .headers import lay_out
from .steps import Step, Tally

Result = TypeVar("Result")

# Each thread holds a few tiles, so this bounds the memory. The kernels use any other cores.
_MOST_THREADS = 8


@dataclass(frozen=True)
class Shard:
    """A file of the result, by its name, and the steps that fill it."""

    name: str
    steps: list[Step]

    def outputs(self) -> dict[str, Spec]:
        return {name: spec for step in self.steps for name, spec in step.outputs().items()}


def shards_of(steps: Sequence[Step]) -> list[Shard]:
    by_file: dict[str, list[Step]] = {}
    for step in steps:
        by_file.setdefault(step.source.path.name, []).append(step)
    return [Shard(name, its_steps) for name, its_steps in by_file.items()]


def write_shards(
    shards: Sequence[Shard],
    folder: Path,
    device: str,
    executor: Executor | None,
    advance: Callable[[int], None],
) -> list[Tally]:
    """Write every file, here or on the executor, and give the tally of each step in order."""
    # Workers create no file, so that one which outlives a failed run leaves nothing behind.
    for shard in shards:
        (folder / shard.name).touch()
    if executor is None:
        return [tally for shard in shards for tally in _write_shard(shard, folder, device, advance)]
    futures = [executor.submit(_write_shard, shard, folder, device) for shard in shards]
    with _cancelling(futures):
        for future in as_completed(futures):
            advance(sum(tally.nbytes for tally in future.result()))
    return [tally for future in futures for tally in future.result()]


def _write_shard(
    shard: Shard, folder: Path, device: str, advance: Callable[[int], None] | None = None
) -> list[Tally]:
    path = folder / shard.name
    header, targets = lay_out(path, shard.outputs())
    stopped = threading.Event()

    @default_float_mode()
    def run(step: Step) -> Tally:
        total = Tally()
        for tally in step.run(targets):
            total = total.plus(tally)
            if advance:
                advance(tally.nbytes)
            if stopped.is_set():
                break
        return total

    threads = ThreadPoolExecutor(min(get_num_threads(), _MOST_THREADS))
    with path.open("r+b") as file, use_device(device):
        try:
            file.write(header)
            file.flush()
            # With the caller's context, each thread's calls are in the caller's scope and trace.
            futures = [threads.submit(contextvars.copy_context().run, run, x) for x in shard.steps]
            tallies = [future.result() for future in futures]
        finally:
            stopped.set()
            threads.shutdown(cancel_futures=True)
        os.fsync(file.fileno())
    return tallies


@contextmanager
def _cancelling(futures: Sequence[Future[Result]]) -> Iterator[None]:
    """After an error, start no more of the work."""
    try:
        yield
    finally:
        for future in futures:
            if not future.done():
                future.cancel()
