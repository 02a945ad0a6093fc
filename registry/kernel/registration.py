"""Adding kernels and back ends to the table, and listing what it holds."""

import inspect
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, Unpack, overload
from weakref import WeakKeyDictionary

from ..core.dtypes import as_dtype
from ..core.errors import DeviceError, RegistrationError, user_frame
from ..core.functions import Function
from ..core.origin import has_same_origin
from ..op.catalog import get_op, schema_of
from .backend import (
    Backend,
    Registration,
    add_backend,
    add_kernels,
    backend_name,
    changes_table,
    kernels_at,
    kernels_of,
    loaded,
    refuse_duplicates,
    remove_backend,
    remove_kernels,
)
from .kernel import Kernel, KernelOptions
from .numerics import Numerics
from .plugins import (
    backend_names,
    check_backend_object,
    get_backend,
    host,
    load_failure,
    working_backends,
)
from .runtime import Runtime

# The code that registered each kernel, to tell a second definition from a second run.
_sites: WeakKeyDictionary[Kernel, CodeType] = WeakKeyDictionary()


@overload
def register_kernel(
    op: Any, backend: str, dtypes: Any, *, replace: bool = False, **options: Unpack[KernelOptions]
) -> Callable[[Function], Function]: ...


@overload
def register_kernel(
    op: Any,
    backend: str,
    dtypes: Any,
    function: Callable[..., Any],
    *,
    replace: bool = False,
    **options: Unpack[KernelOptions],
) -> Registration: ...


def register_kernel(
    op: Any,
    backend: str,
    dtypes: Any,
    function: Callable[..., Any] | None = None,
    *,
    replace: bool = False,
    **options: Unpack[KernelOptions],
) -> Any:
    """Register a kernel: as a decorator, or with `function`, which returns a handle to undo it.

    The kernel takes the op's tensors, then the attributes that it implements. It returns its
    result, or fills a parameter called `out`, or for an in-place op changes its tensors. A call
    that sets anything else is declined.

    - `limits` maps an attribute to its allowed values, or a tensor or output to allowed dtypes.
    - `supports(*specs, **attrs)` returns a reason to decline a call, or None.
    - A `staged` kernel gets Layouts and Specs once per plan, and returns the function that does
      the work, which takes the tensors that are present and then the outputs.
    - With `views`, a kernel on a runtime that takes views gets them as they are, not as copies.
    - `variant` names one of several kernels for a key. They are tried by falling `priority`, and
      then named ones in the order of their registration, before the unnamed one.
    - `numerics` declares how the hardware's arithmetic departs from the reference's.
    - `tolerance` and `expected_failure` tell the conformance kit what to excuse.
    - `replace` covers a kernel that has the same key, until this one is undone.
    """
    op, target = get_op(op), _kernel_backend(backend)

    def register(function: Callable[..., Any]) -> Registration:
        new = target.make_kernels(op, dtypes, function, **options)
        return _add_own_kernels(new, user_frame()[0].f_code, replace)

    def decorate(function: Function) -> Function:
        register(function)
        return function

    return decorate if function is None else register(function)


@changes_table
def _add_own_kernels(new: list[Kernel], site: CodeType, replace: bool) -> Registration:
    rivals = [old for kernel in new for old in kernels_at(kernel.key)]
    stale = [old for old in rivals if _is_earlier_run(old, new[0].function, site)]
    if not replace:
        refuse_duplicates(new, ignoring=stale)
    registration = add_kernels(new, over_others=True)
    remove_kernels(stale)
    _sites.update(dict.fromkeys(new, site))
    return registration


def _kernel_backend(text: str) -> Backend:
    name = backend_name(text)
    if name == host.name:
        raise DeviceError(f"{name!r} is a device; its back ends are {' and '.join(host.backends)}")
    return get_backend(name)


def _is_earlier_run(old: Kernel, function: Any, site: CodeType) -> bool:
    """Whether `old` came from an earlier run of the top-level definition of `function`."""
    if old not in _sites:
        return False
    before, now = inspect.unwrap(old.function), inspect.unwrap(function)
    if not has_same_origin(before, now) or "<" in now.__qualname__:
        return False
    # One run of a file that uses a name twice holds two definitions.
    return _sites[old] is not site or (before is not now and before.__code__ is now.__code__)


def register_backend(
    backend: str | Backend,
    *,
    runtime: Runtime | None = None,
    inherits: str | None = None,
    exclude: Iterable[Any] = (),
    numerics: Numerics | None = None,
    replace: bool = False,
) -> Registration:
    """Add a back end to this process, as a `Backend` or by that class's arguments.

    `replace` withdraws a back end of the same name first, with its kernels.
    """
    if not isinstance(backend, Backend):
        backend = Backend(
            backend, runtime=runtime, inherits=inherits, exclude=exclude, numerics=numerics
        )
    elif runtime or inherits or exclude or numerics:
        raise TypeError("A Backend object has its own runtime, inherits, exclude and numerics")
    if backend.name in (host.name, *host.backends):
        raise RegistrationError(f"The name {backend.name!r} belongs to the host")
    if backend.name in backend_names() and not replace:
        raise RegistrationError(
            f"There is a back end {backend.name!r} already; pass replace=True to start it afresh"
        )
    check_backend_object(backend)
    return _add_own_backend(backend, replace)


@changes_table
def _add_own_backend(backend: Backend, replace: bool) -> Registration:
    refuse_duplicates(backend.declared, ignoring=kernels_of(backend.name))
    if replace and backend.name in loaded:
        remove_backend(loaded[backend.name])
    return add_backend(backend)


def kernels(op: Any = None, backend: str | None = None, dtype: Any = None) -> list[Kernel]:
    """The kernels that match, inherited ones included. Without `backend`, loads every plug-in."""
    name = None if op is None else schema_of(op).full_name
    wanted = None if dtype is None else as_dtype(dtype)
    if backend is None:
        backends = working_backends()
    elif backend_name(backend) == host.name:
        backends = [each for each in host.backends if load_failure(each) is None]
    else:
        backends = [get_backend(backend_name(backend)).name]
    found = [kernel for each in backends for kernel in kernels_of(each, name)]
    matching = [kernel for kernel in found if wanted is None or kernel.dtype == wanted]
    return sorted(matching, key=lambda kernel: kernel.op)
