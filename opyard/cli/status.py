"""Shows how far a long command is, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from .text import printable

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """A function that takes the news. A terminal shows the latest, and a log gets a few lines."""
    console, started = Console(stderr=True), monotonic()
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    line = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, due = line.add_task(""), float(_SECONDS_BETWEEN_LINES)

    def show(news: str) -> None:
        nonlocal due
        if console.is_terminal:
            line.update(task, description=printable(news))
            line.start()  # Until now, a download may have had a bar of its own.
        elif (elapsed := monotonic() - started) >= due:
            console.out(f"[{elapsed:.0f} s] {printable(news)}", highlight=False)
            due = elapsed + _SECONDS_BETWEEN_LINES

    try:
        yield show
    finally:
        if console.is_terminal:
            line.stop()
