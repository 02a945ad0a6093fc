"""How a trace learns which part of a model makes each call. A framework supplies the answer."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias

# It returns the module and the phase of the call that is beginning, as a CallRecord holds them.
Locator: TypeAlias = Callable[[], tuple[str | None, str | None]]

_declared: list[Callable[[], AbstractContextManager[Locator]]] = []
_locator: ContextVar[Locator | None] = ContextVar("opyard locator", default=None)


def declare_locator(follow: Callable[[], AbstractContextManager[Locator]]) -> None:
    """Name the context manager that follows a framework's modules while a trace is open."""
    _declared[:] = [follow]


@contextmanager
def locating() -> Iterator[None]:
    """Follow the modules during a block, unless an enclosing trace does so already."""
    if _locator.get() or not _declared:
        yield
        return
    with _declared[0]() as locator:
        token = _locator.set(locator)
        try:
            yield
        finally:
            _locator.reset(token)


def locate() -> tuple[str | None, str | None]:
    locator = _locator.get()
    return locator() if locator else (None, None)
