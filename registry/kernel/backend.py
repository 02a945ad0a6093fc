"""The object that describes a back end, and that a plug-in's entry point names."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Unpack

from ..core.errors import RegistrationError
from ..core.functions import Function
from ..op.schema import schema_of
from . import table
from .kernel import Kernel, KernelOptions, make_kernels
from .runtime import Runtime

# Raised whenever Backend or Runtime changes in a way that existing plug-ins can't follow.
INTERFACE = 1
NAME_PATTERN = "[a-z][a-z0-9_-]*"


class Backend:
    """A named set of kernels. Nothing reaches the table until the whole back end is registered.

    Without a `runtime`, its kernels work on host memory. `inherits` names a back end whose
    kernels it starts from, less the ops in `exclude`, and whose runtime it uses if it has none.
    `interface` is the version of this interface that it was written for.
    """

    def __init__(
        self,
        name: str,
        *,
        runtime: Runtime | None = None,
        inherits: str | None = None,
        exclude: Iterable[Any] = (),
        interface: int = INTERFACE,
    ) -> None:
        self.name = backend_name(name)
        if isinstance(runtime, type) or not (runtime is None or hasattr(runtime, "device_count")):
            raise TypeError(f"runtime must be an instance of an opyard.Runtime, not {runtime!r}")
        self.runtime = runtime
        self.inherits = None if inherits is None else backend_name(inherits)
        self.exclude = op_name_set(exclude)
        self.interface = interface
        self.device_count = 1  # the runtime is asked when the back end is loaded
        self.declared: list[Kernel] = []

    def kernel(
        self, op: Any, dtypes: Any, **options: Unpack[KernelOptions]
    ) -> Callable[[Function], Function]:
        """A decorator that declares a kernel, with the options of `register_kernel`."""

        def declare(function: Function) -> Function:
            kernels = make_kernels(op, self.name, dtypes, function, **options)
            with table.changing():
                if table.backends.get(self.name) is self:
                    table.add_kernels(kernels)
                self.declared += kernels
            return function

        return declare

    def __repr__(self) -> str:
        return f"Backend({self.name!r})"


def backend_name(text: str) -> str:
    """A back end's name in its one spelling."""
    name = text.strip().lower() if isinstance(text, str) else ""
    if not re.fullmatch(NAME_PATTERN, name):
        raise RegistrationError(
            f"{text!r} can't name a back end: use a letter, then letters, digits, _ or -, "
            "without a device index"
        )
    return name


def op_name_set(ops: Any) -> frozenset[str]:
    """The names of one op or of several, each of which must exist."""
    listed = [ops] if isinstance(ops, str) or callable(ops) else ops
    return frozenset(schema_of(op).name for op in listed)
