"""The one stopwatch, used for everyone."""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

# Short calls are timed in batches this long, so that reading the clock does not count.
_BATCH_SECONDS = 2e-4


def median_seconds(function: Callable[[], Any], budget: float) -> float:
    """The median time of a call, freeing its result included, over about `budget` seconds.

    The first call wakes the threads and fills the caches, and counts only if it is the only one
    that the budget allows.
    """
    timer = timeit.Timer(function)
    first = timer.timeit(1)
    if first > 2 * budget:
        return first
    samples: list[float] = []
    calls, spent = 1, 0.0
    while spent < budget:
        elapsed = timer.timeit(calls)
        spent += elapsed
        samples.append(elapsed / calls)
        calls = max(1, int(_BATCH_SECONDS / samples[-1]))
    return statistics.median(samples)
