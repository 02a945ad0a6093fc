"""Kernels that hand their arithmetic to the host's."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ...registry import Array, Backend, Device, DType, Numerics, get_op, schema_of
from ...registry.call.binding import filler
from ...registry.call.explain import not_found
from ...registry.call.host_plan import host_plan
from ...registry.call.selection import select
from ...registry.device.scope import NEUTRAL, Scope
from ...registry.kernel.plugins import get_backend
from ...registry.op.inference import infer
from .habits import approximates, with_habits

_CPU = Device("cpu")
# Ops that a kernel calls run on the host, whatever the settings of the code that waits.
KERNEL_SCOPE = NEUTRAL.over(Scope(_CPU))


class HostKernel:
    """A staged kernel that takes every tensor and attribute of an op, and calls it on the host."""

    def __init__(self, op: Any, numerics: Numerics | None = None) -> None:
        self._op, self._schema, self._numerics = get_op(op), schema_of(op), numerics
        # The kernel of an op that works in place must not have a parameter called `out`.
        signature = inspect.signature(self.__call__)
        kept = [p for p in signature.parameters.values() if p.name != "out"]
        self.__signature__ = signature.replace(parameters=kept) if self._in_place else signature

    @property
    def _in_place(self) -> bool:
        return bool(self._schema.in_place)

    def __call__(self, *tensors: Any, out: Any = None, **attrs: Any) -> Callable[..., object]:
        """The function takes the tensors that are present, and then any outputs."""
        flat = [*tensors[:-1], *tensors[-1]] if self._schema.tensor_list else tensors
        call = infer(self._schema, flat, attrs)
        selection, count = select(call, _CPU, KERNEL_SCOPE), len(call.inputs)
        if not selection.found:
            raise not_found(call, _CPU, selection)
        if self._in_place:
            op = partial(self._op, **attrs, device=_CPU)
            return lambda *arrays: op(*call.spread(arrays))
        # A plan takes any outputs and checks values. Without those, the kernel alone is quicker.
        planned = cache(lambda: host_plan(call, selection))
        kernel = selection.kernel
        is_direct = kernel and kernel.staged and not (call.checks or call.result_type)
        fill = filler(call, kernel) if kernel and is_direct else None

        def run(*arrays: Array) -> None:
            if fill and arrays[-1].flags.c_contiguous:
                fill(*arrays)
            else:
                planned()(arrays[:count], call.pack(arrays[count:]))

        if self._numerics is None:
            return run
        return with_habits(call, run, self._numerics)

    def __repr__(self) -> str:
        return f"the host's {self._schema.name}"


def delegate(
    backend: Backend,
    op: Any,
    dtypes: Sequence[DType],
    limits: Mapping[str, Collection[Any]],
    numerics: Numerics | None = None,
) -> None:
    """Give a simulated chip the host's kernel for an op, with its own habits or else the chip's."""
    views, habits = backend.runtime is not None and backend.runtime.takes_views, numerics
    if habits is None and (habits := backend.numerics):
        habits = habits if approximates(schema_of(op).full_name) else replace(habits, ulps=None)
    declare = backend.kernel(op, dtypes, staged=True, views=views, limits=limits, numerics=habits)
    declare(HostKernel(op, habits))


def built_in_dtypes() -> dict[str, list[DType]]:
    """For each built-in op's full name, the dtypes that the reference ships with."""
    dtypes: dict[str, list[DType]] = {}
    for kernel in get_backend("numpy").declared:
        dtypes.setdefault(kernel.full_op_name, []).append(kernel.dtype)
    return dtypes
