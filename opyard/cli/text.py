"""Text from files and plug-ins, made fit for a line on a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Control characters, with which a message could drive the terminal, spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def some_of(names: Sequence[str], most: int = 8) -> str:
    """The first few of many names."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
