"""Back ends, and the table of the loaded ones with their kernels. Only writers take a lock."""

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Self, Unpack, cast

from ..core.cache import drop_plans
from ..core.dtypes import DType
from ..core.errors import DuplicateKernelError, RegistrationError
from ..core.forks import delaying_forks
from ..core.functions import Function
from ..op.catalog import schemas_of
from .kernel import Kernel, KernelKey, KernelOptions, make_kernels
from .numerics import Numerics
from .runtime import Runtime

# Raised whenever Backend or Runtime changes in a way that existing plug-ins can't follow.
INTERFACE = 1
NAME_PATTERN = "[a-z][a-z0-9_-]*"

loaded: dict[str, "Backend"] = {}
# Each key holds a stack, so that undoing a replacement uncovers what it replaced.
_stacks: dict[KernelKey, tuple[Kernel, ...]] = {}
# The dtypes and variants that each op has ever had, so that finding them needs no scan of all keys.
_known: dict[str, dict[DType, tuple[str | None, ...]]] = {}
_lock = threading.RLock()


def changes_table(function: Function) -> Function:
    """Run a function with the table held, and then drop the plans that it may have outdated.

    The function must not import anything or call users' code. This is no context manager, because
    Ctrl-C can stop one that is written in Python between taking its lock and entering the block.
    """

    @wraps(function)
    def change(*arguments: Any, **keywords: Any) -> Any:
        with delaying_forks(), _lock:
            try:
                return function(*arguments, **keywords)
            finally:
                drop_plans()

    return cast(Function, change)


class Backend:
    """A named set of kernels. Nothing reaches the table until the whole back end is registered.

    Without a `runtime`, its kernels work on host memory. `inherits` names a back end whose
    kernels it starts from, less the ops in `exclude`, and whose runtime it uses if it has none.
    `numerics` holds for each kernel that declares none of its own.
    `interface` is the version of this interface that it was written for.
    """

    def __init__(
        self,
        name: str,
        *,
        runtime: Runtime | None = None,
        inherits: str | None = None,
        exclude: Iterable[Any] = (),
        numerics: Numerics | None = None,
        interface: int = INTERFACE,
    ) -> None:
        self.name = backend_name(name)
        if isinstance(runtime, type) or not (runtime is None or hasattr(runtime, "device_count")):
            raise TypeError(f"runtime must be an instance of an opyard.Runtime, not {runtime!r}")
        if not isinstance(numerics, Numerics | None):
            raise TypeError(f"numerics must be an opyard.Numerics, not {numerics!r}")
        self.runtime, self.numerics = runtime, numerics
        self.inherits = None if inherits is None else backend_name(inherits)
        self.exclude = frozenset(schema.full_name for schema in schemas_of(exclude))
        self.interface = interface
        self.device_count = 1  # The runtime is asked when the back end is loaded.
        self.declared: list[Kernel] = []

    def kernel(
        self, op: Any, dtypes: Any, **options: Unpack[KernelOptions]
    ) -> Callable[[Function], Function]:
        """A decorator that declares a kernel, with the options of `register_kernel`."""

        def declare(function: Function) -> Function:
            self._declare(self.make_kernels(op, dtypes, function, **options))
            return function

        return declare

    def make_kernels(
        self, op: Any, dtypes: Any, function: Any, **options: Unpack[KernelOptions]
    ) -> list[Kernel]:
        """The records of a kernel of this back end, which are not yet in the table."""
        options["numerics"] = options.get("numerics") or self.numerics
        return make_kernels(op, self.name, dtypes, function, **options)

    @changes_table
    def _declare(self, kernels: Sequence[Kernel]) -> None:
        if loaded.get(self.name) is self:
            add_kernels(kernels)
        self.declared += kernels

    def __repr__(self) -> str:
        return f"Backend({self.name!r})"


@dataclass(frozen=True)
class Registration:
    """Withdraws what was registered, by `undo()` or at the end of a `with` block."""

    undo: Callable[[], None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def backend_name(text: str) -> str:
    """A back end's name in its one spelling."""
    name = text.strip().lower() if isinstance(text, str) else ""
    if not re.fullmatch(NAME_PATTERN, name):
        raise RegistrationError(
            f"{text!r} can't name a back end: use a letter, then letters, digits, _ or -, "
            "without a device index"
        )
    return name


def kernels_at(key: KernelKey) -> tuple[Kernel, ...]:
    """The kernels with one key. The last is in use, and hides the others."""
    return _stacks.get(key, ())


def own_kernel(key: KernelKey) -> Kernel | None:
    stack = _stacks.get(key)
    return stack[-1] if stack else None


def find_kernels(full_name: str, backend: str, dtype: DType) -> list[Kernel]:
    """A back end's kernels for an op and a dtype, in the order in which they are tried.

    It inherits its parent's unless it has an unnamed kernel of its own.
    """
    variants = _known.get(full_name, {}).get(dtype, ())
    own = [kernel for name in variants if (kernel := own_kernel((full_name, backend, dtype, name)))]
    if len(own) > 1:
        own.sort(key=lambda kernel: (-kernel.priority, kernel.variant is None, kernel.number))
    child, names = loaded.get(backend), [kernel.variant for kernel in own]
    if None in names or child is None or child.inherits is None or full_name in child.exclude:
        return own
    return own + [
        replace(kernel, backend=backend, numerics=kernel.numerics or child.numerics)
        for kernel in find_kernels(full_name, child.inherits, dtype)
        if kernel.variant not in names
    ]


def kernels_of(backend: str, full_name: str | None = None) -> list[Kernel]:
    """Everything that a loaded back end has or inherits, for one op or for all."""
    names = list(_known) if full_name is None else [full_name]
    keys = [(name, dtype) for name in names for dtype in list(_known.get(name, ()))]
    return [kernel for name, dtype in keys for kernel in find_kernels(name, backend, dtype)]


def all_kernels(wanted: Callable[[Kernel], bool]) -> list[Kernel]:
    """The kernels that pass a test, hidden ones included."""
    return [kernel for stack in list(_stacks.values()) for kernel in stack if wanted(kernel)]


@changes_table
def add_kernels(kernels: Sequence[Kernel], *, over_others: bool = False) -> Registration:
    """Add all of the kernels or none."""
    if not over_others:
        refuse_duplicates(kernels)
    for kernel in kernels:
        by_dtype = _known.setdefault(kernel.full_op_name, {})
        if kernel.variant not in (variants := by_dtype.get(kernel.dtype, ())):
            by_dtype[kernel.dtype] = (*variants, kernel.variant)
        _stacks[kernel.key] = (*_stacks.get(kernel.key, ()), kernel)
    return Registration(lambda: remove_kernels(kernels))


@changes_table
def remove_kernels(kernels: Sequence[Kernel]) -> None:
    for kernel in kernels:
        if rest := tuple(other for other in _stacks.get(kernel.key, ()) if other is not kernel):
            _stacks[kernel.key] = rest
        else:
            _stacks.pop(kernel.key, None)


@changes_table
def add_backend(backend: Backend) -> Registration:
    """Add a back end with all of the kernels that it declares, or nothing."""
    if backend.name in loaded:
        raise RegistrationError(f"There is a back end {backend.name!r} already")
    try:
        # The kernels go first, because a reader who finds the back end must find it whole.
        add_kernels(backend.declared)
        loaded[backend.name] = backend
    except KeyboardInterrupt:
        remove_kernels(backend.declared)
        raise
    return Registration(lambda: remove_backend(backend))


@changes_table
def remove_backend(backend: Backend) -> None:
    if loaded.get(backend.name) is backend:
        del loaded[backend.name]
        remove_kernels(all_kernels(lambda kernel: kernel.backend == backend.name))


def refuse_duplicates(kernels: Sequence[Kernel], ignoring: Sequence[Kernel] = ()) -> None:
    """Raise if two of the kernels share a key, or one does with a kernel in the table."""
    seen: dict[KernelKey, Kernel] = {}
    for kernel in kernels:
        first = seen.get(kernel.key) or own_kernel(kernel.key)
        if first and first not in ignoring:
            raise DuplicateKernelError(
                f"{first} is defined at {first.source} and again at {kernel.source}. "
                "Pass replace=True if the second should win, or variant= if both should be tried."
            )
        seen[kernel.key] = kernel
