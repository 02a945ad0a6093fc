"""`opyard convert`."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from .. import KernelResultError, LaunchError, VerificationError
from ..checkpoints import Report, convert
from .display import print_json, print_table, print_text
from .text import printable

# The table names this many layers in each row. The JSON has them all.
_NAMED = 3


def run(options: Namespace) -> int:
    try:
        report = _convert(options)
    except (KernelResultError, LaunchError, VerificationError) as error:
        if options.traceback:
            raise
        print(f"opyard convert: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 1
    if options.json:
        print_json(asdict(report))
        return 0
    print_table(("Wrote", str(report.output)), _rows(report))
    for note in report.notes:
        print_text(f"Note: {note}")
    return 0


def _convert(options: Namespace) -> Report:
    with _progress_bar() as progress:
        return convert(
            options.model,
            options.output,
            options.format,
            group_size=options.group_size,
            skip=options.skip,
            uniform=options.uniform,
            device=options.device,
            progress=progress,
        )


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar of the bytes that have been read, if standard error is a terminal."""
    console = Console(stderr=True)
    console.quiet = not console.is_terminal
    columns = BarColumn(), DownloadColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, disable=console.quiet)
    task = bar.add_task("", total=None)

    def show(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()  # Until now, a download may have had a bar of its own.

    try:
        yield show
    finally:
        bar.stop()


def _rows(report: Report) -> Iterator[tuple[str, str]]:
    size = report.group_size
    unit = f"blocks of {size} x {size}" if report.format == "fp8-block" else f"groups of {size}"
    yield "Format", f"{report.format}, in {unit}" if size else report.format
    before, after = map(filesize.decimal, (report.bytes_before, report.bytes_after))
    yield "Size", f"{before} before, {after} after"
    if report.error is not None:
        yield "Error", f"{report.error:.2%} (RMS) in {len(report.layers):,} layers"
    for rank, (name, error) in enumerate(islice(report.layers.items(), _NAMED)):
        yield "" if rank else "Worst layers", f"{error:.2%} {name}"
    by_reason: dict[str, list[str]] = {}
    for name, reason in report.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    for rank, (reason, names) in enumerate(by_reason.items()):
        more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
        yield "" if rank else "Skipped", f"{', '.join(names[:_NAMED])}{more} ({reason})"
