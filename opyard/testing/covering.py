"""Picks combinations of options that cover each option and many pairs, within what is accepted."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, cycle, islice
from random import Random

from .case import Case

# For each factor, the index of one of its options.
Row = dict[str, int]

_RANDOM_STARTS = 400
_TRIES = 4


class Covering:
    """A search over rows. `attempt` makes the case for a row, or None if it isn't accepted."""

    def __init__(
        self, sizes: Mapping[str, int], attempt: Callable[[Row], Case | None], random: Random
    ) -> None:
        self.options = {factor: list(range(size)) for factor, size in sizes.items()}
        self.accepted: list[Row] = []
        self._attempt = attempt
        self._random = random
        self._tried_pairs: Counter[frozenset[tuple[str, int]]] = Counter()

    def start(self, last_resorts: Iterable[Row]) -> Case | None:
        """The first accepted case, as near to every factor's first option as can be found."""
        first = dict.fromkeys(self.options, 0)
        neighbours = [
            {**first, factor: option}
            for factor, options in self.options.items()
            for option in options[1:]
        ]
        anywhere = (self._scattered(first, self.options) for _ in range(_RANDOM_STARTS))
        for rows in ([first], neighbours, anywhere, ({**first, **row} for row in last_resorts)):
            if case := self.first_of(rows):
                return case
        return None

    def vary(self, free: Sequence[str], anchors: Sequence[Row], budget: int) -> Iterator[Case]:
        """Cases with every option of the `free` factors, then new pairs until there are `budget`.

        The other factors are taken from the anchors in turn.
        """
        turns = cycle(self._random.sample(anchors, len(anchors)))
        limit = len(self.accepted) + budget
        for factor in sorted(free, key=lambda each: -len(self.options[each])):
            rest = [other for other in free if other != factor]
            for option in list(self.options[factor]):
                if any(row[factor] == option for row in self.accepted):
                    continue
                if case := self.first_of(self._reaching({factor: option}, rest, turns)):
                    yield case
                else:
                    self.options[factor].remove(option)
        for anchor in islice(turns, _TRIES * budget):
            if len(self.accepted) >= limit:
                return
            row = self._greedy(anchor, free)
            is_new = not all(self._tried_pairs[pair] for pair in _pairs(row))
            if is_new and (case := self.first_of([row])):
                yield case

    def first_of(self, rows: Iterable[Row]) -> Case | None:
        """The case for the first of these rows that is accepted."""
        for row in rows:
            self._tried_pairs.update(_pairs(row))
            if case := self._attempt(row):
                self.accepted.append(row)
                return case
        return None

    def _reaching(self, goal: Row, free: Sequence[str], turns: Iterator[Row]) -> Iterator[Row]:
        """Rows that hold the goal: those that cover most, then those likeliest to be accepted."""
        for anchor in islice(turns, _TRIES):
            yield self._greedy({**anchor, **goal}, free)
        yield {**self.accepted[0], **goal}
        for anchor in islice(turns, _TRIES):
            yield self._scattered({**anchor, **goal}, free)

    def _greedy(self, anchor: Row, free: Sequence[str]) -> Row:
        """The anchor, with each free factor set to the option whose pairs were tried least."""
        row = {factor: option for factor, option in anchor.items() if factor not in free}
        for factor in self._random.sample(free, len(free)):
            costs = [
                sum(
                    self._tried_pairs[frozenset([(factor, option), other])] for other in row.items()
                )
                + self._random.random()
                for option in self.options[factor]
            ]
            row[factor] = self.options[factor][costs.index(min(costs))]
        return row

    def _scattered(self, anchor: Row, free: Iterable[str]) -> Row:
        """The anchor, with about half of the free factors set at random."""
        changed = [factor for factor in free if self._random.random() < 0.5]
        return {
            **anchor,
            **{factor: self._random.choice(self.options[factor]) for factor in changed},
        }


def _pairs(row: Row) -> list[frozenset[tuple[str, int]]]:
    return [frozenset(pair) for pair in combinations(row.items(), 2)]
