"""The one stopwatch, for `opyard bench` and for the project's own benchmarks."""

import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Short calls are timed in batches this long, so that reading the clock does not count.
_BATCH_SECONDS = 2e-4


@dataclass(frozen=True)
class Timing:
    """The seconds that a call takes. Half of the `samples` lie between `low` and `high`."""

    median: float
    low: float
    high: float
    samples: int


def time_calls(function: Callable[[], Any], budget: float, *, least_samples: int = 0) -> Timing:
    """Time a call, freeing its result included, over about `budget` seconds.

    The first call wakes the threads and fills the caches. It counts only if it is the only one
    that the budget allows, and `least_samples` asks for no more.
    """
    timer = timeit.Timer(function)
    first = timer.timeit(1)
    if first > 2 * budget and not least_samples:
        return Timing(first, first, first, 1)
    samples: list[float] = []
    calls, spent = 1, 0.0
    while spent < budget or len(samples) < least_samples:
        elapsed = timer.timeit(calls)
        spent += elapsed
        samples.append(elapsed / calls)
        calls = max(1, int(_BATCH_SECONDS / samples[-1]))
    low, median, high = np.percentile(samples, [25, 50, 75]).tolist()
    return Timing(median, low, high, len(samples))
