"""Tables, progress bars and JSON. No text is ever read as markup."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from ..registry import Spec, dtype_name
from .output import print_result, results
from .text import printable

Item = TypeVar("Item")

# An underscore inside a word, as in an op's name, is no markup.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    console = Console(file=results.get(), markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # One line for each row suits grep.
    columns = [Column(heading, overflow="fold") for heading in headings]
    columns[0].no_wrap = True
    table = Table(*columns, box=box.SIMPLE_HEAD if console.is_terminal else None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    with console.capture() as captured:
        console.print(table)
    print_result("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        cells = [_MARKDOWN.sub(r"\\\g<0>", printable(cell)) for cell in row]
        print_result(f"| {' | '.join(cells)} |")


def print_text(text: str) -> None:
    print_result("\n".join(map(printable, text.splitlines())))


def tracked(items: Sequence[Item], describe: Callable[[Item], str]) -> Iterator[Item]:
    """The items, under a progress bar if standard error is a terminal."""
    console = Console(stderr=True)
    console.quiet = not console.is_terminal
    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label
    with Progress(*columns, console=console, transient=True, disable=console.quiet) as bar:
        task = bar.add_task("", total=len(items))
        for item in items:
            bar.update(task, description=describe(item))
            yield item
            bar.advance(task)


def print_json(value: Any) -> None:
    print_result(to_json(value))


def to_json(value: Any) -> str:
    return json.dumps(_plain(value), indent=2)


def _plain(value: Any) -> Any:
    """A value in JSON's types. JSON has no NaN or infinity, so those become text."""
    match value:
        case Spec():
            return {"dtype": dtype_name(value.dtype), "shape": list(value.shape)}
        case np.dtype():
            return dtype_name(value)
        case np.generic() | np.ndarray():
            return _plain(value.tolist())
        case range():
            return {"start": value.start, "stop": value.stop, "step": value.step}
        case Mapping():
            return {str(key): _plain(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case None | int() | str():
            return value
        case float() if math.isfinite(value):
            return value
    return str(value)
