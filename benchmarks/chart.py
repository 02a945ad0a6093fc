"""One chart of a run: a dot for each row, on a line for each op."""

import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from .goals import CONVERSION, MEMORY, SMALL_CALL, geometric_mean
from .runs import Run

_COLOURS = {CONVERSION: "#0072b2", MEMORY: "#009e73", SMALL_CALL: "#e69f00"}


def draw(run: Run, path: Path) -> None:
    ratios = defaultdict(list)
    for result in run.results:
        if result.ratio is not None:
            ratios[result.op].append(result.ratio)
    ops = sorted(ratios, key=lambda op: statistics.geometric_mean(ratios[op]))
    figure = Figure(figsize=(9, 2 + 0.26 * len(ops)), layout="constrained")
    axes = figure.subplots()
    for bound, colour in _COLOURS.items():
        for missed in (False, True):
            dots = [
                (result.ratio, ops.index(result.op))
                for result in run.results
                if result.ratio and result.bound == bound and (result.met is False) == missed
            ]
            if dots:
                label = f"{bound}, goal missed" if missed else bound
                x, y = zip(*dots, strict=True)
                axes.scatter(x, y, marker="x" if missed else "o", c=colour, alpha=0.8, label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="grey", linewidth=1, linestyle="--")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(ops)), ops)
    axes.grid(axis="y", alpha=0.25)
    axes.set_xlabel(f"Speed over the fastest peer of each row\n{run.machine}")
    axes.set_title(f"Geometric mean {geometric_mean(run.results):.2f}x")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
