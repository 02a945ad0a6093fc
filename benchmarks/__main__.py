"""Time opyard's ops beside other libraries, and beside a bare loop over the same bytes."""

import argparse
import math
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from .contenders import PEERS
from .goals import BARE, OURS, Result
from .measuring import fill_caches, measure, started
from .overheads import overheads
from .report import markdown, print_report
from .rows import Row, all_rows
from .runs import Run

_SIZE_UNITS = {"": 1, "k": 2**10, "m": 2**20}


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+)(?:([km])i?)?", text.lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 8, 256Ki or 16Mi")
    return int(match[1]) * _SIZE_UNITS[match[2] or ""]


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


def earlier_run(text: str) -> Run:
    try:
        return Run.load(Path(text))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {text}: {error}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, ops = parser.add_argument, sorted({row.case.op for row in all_rows()})
    add("--op", nargs="+", choices=ops, default=ops, metavar="OP", help="only these ops")
    add("--rows", type=pattern, default="", help="only rows whose name has this regular expression")
    add("--min-size", type=size, default=0, help="in elements, such as 256Ki")
    add("--max-size", type=size, default=math.inf)
    add("--seed", type=int, help="draw fresh shapes near the listed ones")
    add("--list", action="store_true", help="print the rows and stop")
    peers = parser.add_mutually_exclusive_group().add_argument
    peers("--peers", nargs="*", choices=PEERS, default=PEERS, help="only these, or none")
    peers("--quick", type=earlier_run, metavar="JSON", help="reuse the peers' times, for tuning")
    add("--rounds", type=int, choices=range(1, 100), metavar="N", help="default: 4, or 2 if quick")
    add(
        "--overheads",
        action=argparse.BooleanOptionalAction,
        help="measure calls, planning, memory, import and compiles (default: in a whole run)",
    )
    add("--prepare", action="store_true", help="only fill the compilers' caches, for a later run")
    add("--tuned-malloc", action="store_true", help="have glibc keep freed memory, in huge pages")
    add("--out", type=Path, help="write OUT.json, .md and .png (default: in build/bench)")
    add("--cache", type=Path, default="~/.cache/opyard-bench", help="for the peers' compilers")
    return parser


def _measure_all(run: Run, rows: Sequence[Row], options: argparse.Namespace) -> None:
    names = [OURS, BARE, *options.peers]
    rounds = options.rounds or (2 if options.quick else 4)
    earlier = options.quick.results if options.quick else []
    bare_spellings = {result.name: result.outcomes[BARE].spelling for result in earlier}
    progress = Progress(console=Console(stderr=True), auto_refresh=False, transient=True)
    task = progress.add_task("", total=len(rows))
    latest: dict[object, Result] = {}
    with progress, started(names, options.cache.expanduser()) as processes:
        for row in rows:
            progress.update(task, description=row.case.op, refresh=True)
            smaller, spelling = latest.get(row.case), bare_spellings.get(row.name, "")
            latest[row.case] = measure(row, processes, rounds, smaller, spelling)
            run.results.append(latest[row.case])
            run.versions = {name: p.version for name, p in processes.items() if p.version}
            progress.advance(task)


def _write(run: Run, stem: Path) -> None:
    run.save(Path(f"{stem}.json"))
    Path(f"{stem}.md").write_text(markdown(run), encoding="utf-8")
    if not run.borrowed and any(result.ratio for result in run.results):
        from .chart import draw  # Only this needs matplotlib.

        draw(run, Path(f"{stem}.png"))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    every_row = all_rows(options.seed)
    rows = [
        row
        for row in every_row
        if row.case.op in options.op
        and options.rows.search(row.name)
        and options.min_size <= row.size <= options.max_size
    ]
    if not rows:
        parser.error("no row passes these filters; --list alone shows them all")
    if options.list:
        print(*(f"{row.bound:11} {row.name}" for row in rows), sep="\n")
        return 0
    # Stopped contenders cannot notice that the driver has gone, so it has to end them itself.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.prepare:
        fill_caches(rows, options.peers, options.cache.expanduser())
        return 0
    if options.quick:
        options.peers = ()
    whole = rows == every_row and options.peers == PEERS
    # A partial run must not replace the results that later quick runs read.
    name = "results" if whole and options.seed is None and not options.tuned_malloc else "partial"
    stem = options.out or Path("build/bench", name)
    stem.parent.mkdir(parents=True, exist_ok=True)

    run, status = Run(seed=options.seed, tuned_malloc=options.tuned_malloc), 0
    if options.tuned_malloc:
        # This spares every library the page faults that opyard avoids by itself.
        tunables = ("hugetlb=1", "mmap_max=0", f"trim_threshold={2**34}")
        os.environ["GLIBC_TUNABLES"] = ":".join(f"glibc.malloc.{each}" for each in tunables)
    try:
        _measure_all(run, rows, options)
        if whole if options.overheads is None else options.overheads:
            _write(run, stem)  # A probe that fails must not cost the rows.
            run.overheads.extend(overheads(rows))
    except KeyboardInterrupt:
        stem, status = Path(f"{stem}-interrupted"), 130
    if options.quick:
        run.borrow_peers(options.quick)
    _write(run, stem)
    print_report(run, Console(width=None if sys.stdout.isatty() else 220, highlight=False))
    print(f"Saved as {stem}.*")
    return status or int(any(OURS not in result.times for result in run.results))


if __name__ == "__main__":
    sys.exit(main())
