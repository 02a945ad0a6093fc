"""The table of loaded back ends and their kernels. Writers lock; readers don't need to."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from ..core.cache import drop_plans
from ..core.dtypes import DType
from ..core.errors import DuplicateKernelError, RegistrationError
from ..core.forks import delaying_forks
from .kernel import Kernel

if TYPE_CHECKING:
    from .backend import Backend

backends: dict[str, "Backend"] = {}

# Each key holds a stack, so that undoing a replacement uncovers what it replaced.
_stacks: dict[tuple[str, str, DType], tuple[Kernel, ...]] = {}
_lock = threading.RLock()


@dataclass(frozen=True)
class Registration:
    """Withdraws what was registered, by `undo()` or at the end of a `with` block."""

    undo: Callable[[], None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


@contextmanager
def changing() -> Iterator[None]:
    """Hold the table for a change. Never import or call users' code inside."""
    with delaying_forks(), _lock:
        try:
            yield
        finally:
            drop_plans()


def own_kernel(key: tuple[str, str, DType]) -> Kernel | None:
    stack = _stacks.get(key)
    return stack[-1] if stack else None


def find_kernel(op: str, backend: str, dtype: DType) -> Kernel | None:
    """A back end's own kernel for a key, else the one that it inherits."""
    if kernel := own_kernel((op, backend, dtype)):
        return kernel
    child = backends.get(backend)
    if child is None or child.inherits is None or op in child.exclude:
        return None
    inherited = find_kernel(op, child.inherits, dtype)
    return inherited and replace(inherited, backend=backend)


def kernels_of(backend: str, op: str | None = None) -> list[Kernel]:
    """Everything that a loaded back end has or inherits."""
    keys = dict.fromkeys((name, dtype) for name, _, dtype in list(_stacks) if op in (None, name))
    return [kernel for name, dtype in keys if (kernel := find_kernel(name, backend, dtype))]


def add_kernels(kernels: Sequence[Kernel], *, over_others: bool = False) -> Registration:
    """Add all of the kernels or none."""
    with changing():
        if not over_others:
            refuse_duplicates(kernels)
        for kernel in kernels:
            _stacks[kernel.key] = (*_stacks.get(kernel.key, ()), kernel)
    return Registration(lambda: remove_kernels(kernels))


def remove_kernels(kernels: Sequence[Kernel]) -> None:
    with changing():
        for kernel in kernels:
            if rest := tuple(other for other in _stacks.get(kernel.key, ()) if other is not kernel):
                _stacks[kernel.key] = rest
            else:
                _stacks.pop(kernel.key, None)


def all_kernels(wanted: Callable[[Kernel], bool]) -> list[Kernel]:
    """The kernels that pass a test, hidden ones included."""
    return [kernel for stack in list(_stacks.values()) for kernel in stack if wanted(kernel)]


def add_backend(backend: "Backend") -> Registration:
    """Add a back end with all of the kernels that it declares, or nothing."""
    with changing():
        if backend.name in backends:
            raise RegistrationError(f"There is a back end {backend.name!r} already")
        # The kernels go first: a reader who finds the back end must find it whole.
        add_kernels(backend.declared)
        backends[backend.name] = backend
    return Registration(lambda: remove_backend(backend))


def remove_backend(backend: "Backend") -> None:
    with changing():
        if backends.get(backend.name) is backend:
            del backends[backend.name]
            remove_kernels(all_kernels(lambda kernel: kernel.backend == backend.name))


def refuse_duplicates(kernels: Sequence[Kernel], ignoring: Sequence[Kernel] = ()) -> None:
    """Raise if two of the kernels share a key, or one does with a kernel in the table."""
    seen: dict[tuple[str, str, DType], Kernel] = {}
    for kernel in kernels:
        first = seen.get(kernel.key) or own_kernel(kernel.key)
        if first and first not in ignoring:
            raise DuplicateKernelError(
                f"{first} is defined at {first.source} and again at {kernel.source}. "
                "Pass replace=True if the second should win."
            )
        seen[kernel.key] = kernel
