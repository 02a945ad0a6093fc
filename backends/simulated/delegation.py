"""Kernels that hand their arithmetic to the host's."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from ...registry import Array, Backend, DType, get_op, schema_of
from ...registry.kernel.plugins import get_backend
from ...registry.op.names import BUILT_IN_PREFIX


class HostKernel:
    """A staged kernel that takes every tensor and attribute of an op, and calls it on the host."""

    def __init__(self, op: Any) -> None:
        self._op, self._schema = get_op(op), schema_of(op)
        # The kernel of an op that works in place must not have a parameter called `out`.
        signature = inspect.signature(self.__call__)
        kept = [p for p in signature.parameters.values() if p.name != "out"]
        self.__signature__ = signature.replace(parameters=kept) if self._in_place else signature

    @property
    def _in_place(self) -> bool:
        return bool(self._schema.in_place)

    def __call__(self, *tensors: Any, out: Any = None, **attrs: Any) -> Callable[..., object]:
        """The function takes the tensors that are present, and then any outputs."""
        call = partial(self._op, **attrs, device="cpu")
        if isinstance(out, tuple):
            count = len(out)
            return lambda *arrays: call(*_like(tensors, arrays[:-count]), out=arrays[-count:])
        if self._in_place:
            return lambda *arrays: call(*_like(tensors, arrays))
        if self._schema.tensor_list or None in tensors:
            return lambda *arrays: call(*_like(tensors, arrays[:-1]), out=arrays[-1])
        return lambda *arrays: call(*arrays[:-1], out=arrays[-1])

    def __repr__(self) -> str:
        return f"the host's {self._schema.name}"


def _like(tensors: Sequence[Any], arrays: Sequence[Array]) -> list[Any]:
    """The arrays as an op's arguments: None where a tensor is absent, and the rest for a list."""
    remaining = iter(arrays)
    return [
        None if tensor is None else list(remaining) if type(tensor) is list else next(remaining)
        for tensor in tensors
    ]


def delegate(
    backend: Backend,
    op: Any,
    dtypes: Sequence[DType],
    *,
    views: bool = True,
    limits: Mapping[str, Collection[Any]] | None = None,
) -> None:
    """Give a simulated chip the host's kernel for an op."""
    backend.kernel(op, dtypes, staged=True, views=views, limits=limits or {})(HostKernel(op))


def delegate_built_in_ops(
    backend: Backend, only: Collection[str] | None = None, *, views: bool = True
) -> None:
    """Give a chip all the kernels that the reference ships with, or those of the ops named."""
    dtypes: dict[str, list[DType]] = {}
    for kernel in get_backend("numpy").declared:
        dtypes.setdefault(kernel.full_op_name, []).append(kernel.dtype)
    for op in dtypes if only is None else [BUILT_IN_PREFIX + name for name in only]:
        delegate(backend, op, dtypes[op], views=views)
