"""A row's measurements, and whether they meet its goal."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

CONVERSION, MEMORY, SMALL_CALL = "conversion", "memory", "small call"
OURS, BARE = "opyard", "bare loop"
NO_SUCH_OP = "has no operator for this"
FAR_BEHIND = "was dropped for being over 5x behind the fastest peer"

MEAN_GOAL = 3
SMALL_CALL_SIZE = 8
_CONVERSION_FROM = 2**18
_LARGE_FROM = 2**22
_NOISE = 0.95
_SHARE_OF_BARE = 0.9
# On a large input, these ops must also reach a share of the bare loop's speed.
_BLOCK_QUANTIZERS = ("dynamic_block_quant", "grouped_dynamic_block_quant", "dynamic_mx_quant")
_BLOCKS_LARGE_FROM = 2**24
_BLOCKS_SHARE_OF_BARE = 0.7


@dataclass
class Outcome:
    """How one contender did: seconds per call, or None with the reason in `note`.

    A timed outcome has a note if its result is not bit for bit ours.
    """

    seconds: float | None = None
    spelling: str = ""
    note: str = ""


@dataclass
class Result:
    """One row. `outcomes` is keyed by contender."""

    name: str
    size: int
    bound: str
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    @property
    def op(self) -> str:
        return self.name.partition(":")[0]

    @property
    def times(self) -> dict[str, float]:
        return {name: o.seconds for name, o in self.outcomes.items() if o.seconds is not None}

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.times if name not in (OURS, BARE)]
        return min(peers, key=self.times.__getitem__, default=None)

    def speed_over(self, contender: str | None) -> float | None:
        """How many times as fast as a contender we are, if both were timed."""
        times = self.times
        return times[contender] / times[OURS] if contender in times and OURS in times else None

    @property
    def ratio(self) -> float | None:
        return self.speed_over(self.fastest_peer)

    @property
    def met(self) -> bool | None:
        """None if a time that would decide it is missing."""
        ratio, share = self.ratio, self.speed_over(BARE)
        if self.bound == SMALL_CALL:
            known = [r for name in ("torch", "paddle") if (r := self.speed_over(name))]
            return min(known) > 1 if known else None
        if ratio is None:
            return None
        at_bandwidth = None if share is None else share >= _SHARE_OF_BARE
        is_large_quantizer = self.op in _BLOCK_QUANTIZERS and self.size >= _BLOCKS_LARGE_FROM
        if is_large_quantizer and share is not None and share < _BLOCKS_SHARE_OF_BARE:
            return False
        if self.bound == CONVERSION and self.size >= _CONVERSION_FROM:
            return ratio >= 2 or at_bandwidth
        if self.bound == MEMORY and self.size >= _LARGE_FROM:
            return ratio >= _NOISE and at_bandwidth
        return ratio >= _NOISE


def geometric_mean(results: Iterable[Result]) -> float | None:
    """Of our speed over each row's fastest peer."""
    ratios = [result.ratio for result in results if result.ratio is not None]
    return statistics.geometric_mean(ratios) if ratios else None
