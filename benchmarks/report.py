"""A run as text for the terminal, and as Markdown. Both put the worst rows first."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.table import Column, Table

from .contenders import PEERS
from .goals import BARE, FAR_BEHIND, MEAN_GOAL, NO_SUCH_OP, OURS, Result, geometric_mean
from .runs import Run

_VERDICTS = {True: "met", False: "MISSED", None: "-"}


class Section(NamedTuple):
    title: str
    header: Sequence[str]
    lines: list[list[str]]


def worst_first(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: result.ratio or math.inf)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:.4g} ms"


def _time_of(result: Result, contender: str | None) -> str:
    if contender not in result.times:
        return "-"
    return duration(result.times[contender]) + ("†" if result.outcomes[contender].note else "")


def _ratios(run: Run) -> Section:
    header = ("Row", "Class", OURS, "Fastest peer", "Its time", "Ratio", "Of bare loop", "Goal")
    lines = []
    for result in worst_first(run.results):
        peer, ratio, share = result.fastest_peer, result.ratio, result.speed_over(BARE)
        times = [_time_of(result, OURS), peer or "-", _time_of(result, peer)]
        ratios = [f"{ratio:.2f}x" if ratio else "-", f"{share:.0%}" if share else "-"]
        lines.append([result.name, result.bound, *times, *ratios, _VERDICTS[result.met]])
    return Section("Speed over the fastest peer", header, lines)


def _all_times(run: Run) -> Section:
    names = (OURS, BARE, *PEERS)
    lines = [[result.name, *(_time_of(result, name) for name in names)] for result in run.results]
    return Section("Every time", ("Row", *names), lines)


def _overheads(run: Run) -> Section:
    lines = [[o.name, o.measured, o.goal, _VERDICTS[o.met]] for o in run.overheads]
    return Section("Overheads", ("What", "Measured", "Limit", "Goal"), lines)


def _absences(run: Run) -> Section:
    rows = defaultdict(list)
    for result in run.results:
        for name, outcome in result.outcomes.items():
            if outcome.seconds is None:
                rows[name, outcome.note].append(result)
    lines = []
    for (name, reason), results in sorted(rows.items()):
        ops = ", ".join(dict.fromkeys(result.op for result in results))
        where = f"{len(results)} rows" + (
            "" if reason in (NO_SUCH_OP, FAR_BEHIND) else f" of {ops}"
        )
        lines.append([name, results[0].name if len(results) == 1 else where, reason])
    return Section("Not timed", ("Contender", "Where", "Why"), lines)


def summary(run: Run) -> Iterator[str]:
    """The sentences that go with the tables."""
    verdicts = [result.met for result in run.results if result.met is not None]
    mean = geometric_mean(run.results)
    if mean is not None:
        yield (
            f"Geometric mean: {mean:.2f}x the fastest peer of each row (goal {MEAN_GOAL}x: "
            f"{_VERDICTS[mean >= MEAN_GOAL]}). "
            f"{sum(verdicts)} of {len(verdicts)} rows meet their goal."
        )
        yield "† marks a result that differs from ours in rounding, or in the order of a sum."
    if run.borrowed:
        yield "The peers' times come from an earlier run: use these ratios for tuning only."
    if run.seed is not None:
        yield f"Shapes were drawn from seed {run.seed}."
    if run.tuned_malloc:
        yield "malloc was set to keep freed memory, in huge pages, for every library."
    versions = [f"{name} {version}" for name, version in run.versions.items()]
    yield "; ".join([run.machine, *versions]) + "."


def print_report(run: Run, console: Console) -> None:
    for title, header, lines in (_absences(run), _ratios(run), _overheads(run)):
        if lines:
            columns = (Column(name, overflow="fold") for name in header)
            table = Table(*columns, title=title, title_justify="left", box=None, pad_edge=False)
            for line in lines:
                table.add_row(*line, style="red" if line[-1] == _VERDICTS[False] else None)
            console.print(table, "", markup=False)
    console.print(*summary(run), sep="\n", markup=False)


def markdown(run: Run) -> str:
    parts = list(summary(run))
    for title, header, lines in (_ratios(run), _overheads(run), _all_times(run), _absences(run)):
        if lines:
            table = [header, ["---"] * len(header), *lines]
            cells = ([cell.replace("|", r"\|") for cell in line] for line in table)
            parts += [f"## {title}", "\n".join(f"| {' | '.join(line)} |" for line in cells)]
    return "\n\n".join(parts) + "\n"
