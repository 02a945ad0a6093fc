"""Recording one ATen call: by its lowering, else by its functional twin, else its decomposition."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch

from ..lowerings import LOWERINGS
from ..lowerings.checks import require, require_writable
from ..lowerings.copies import copy_into
from ..memory.layouts import dense_strides, fills_storage, storage_order
from ..private import (
    DEVICE_KEY,
    DIFFERENTIABLE_COMPOSITE,
    STRUCTURED,
    Kernel,
    Overload,
    has_kernel,
    kernel_on,
)
from .decompositions import decomposition_for
from .recording import Unsupported, current, recording, slot_of
from .schemas import (
    functional_twin,
    name_of,
    out_names,
    tensors_in,
    with_numbers_wrapped,
    written_tensors,
)

# These compute as they would without `out`, and then convert the result to its dtype.
_CASTS_TO_OUT = re.compile("aten::(add|sub|mul|div|eq|ne|lt|le|gt|ge|logical_.*)")


def record(op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Record a call on stand-ins, or raise Unsupported. Any other error suggests a wrong call."""
    here = current()
    if here.probing and out_names(op):
        outs = tuple(kwargs[name] for name in out_names(op))
        return outs if len(outs) > 1 else outs[0]
    expected = _expected_results(op, args, kwargs)
    first_slot, step_count = here.slot_count, len(here.steps)
    declined = Unsupported(f"{name_of(op)} has no lowering or decomposition")
    for route in routes(op):
        try:
            results = route(*args, **kwargs)
            if results is NotImplemented:
                raise Unsupported(f"the decomposition of {name_of(op)} doesn't take the call")
            return _as_results(results, expected, first_slot, written_tensors(op, args, kwargs))
        except Unsupported as error:
            del here.steps[step_count:]
            declined = error
    raise declined


def routes(op: Overload) -> Iterator[Kernel]:
    """The ways to express an op in other calls, best first."""
    if op in LOWERINGS:
        yield LOWERINGS[op]
    elif (twin := functional_twin(op)) and has_kernel(twin, DEVICE_KEY):
        yield partial(_through_twin, op, twin)
    if has_kernel(op, DIFFERENTIABLE_COMPOSITE):
        yield kernel_on(op, DIFFERENTIABLE_COMPOSITE)
    elif decomposition := decomposition_for(op):
        yield decomposition


@cache
def _checking_kernel(op: Overload) -> Kernel | None:
    is_structured = has_kernel(op, STRUCTURED) and has_kernel(op, "CPU")
    return kernel_on(op, STRUCTURED) if is_structured and not functional_twin(op) else None


def _expected_results(op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """For most ops, PyTorch's C++ can check a call and lay out its results without computing."""
    kernel = _checking_kernel(op)
    if kernel is None or current().probing:
        return None
    with recording(probing=True):
        return kernel(*with_numbers_wrapped(op, args), **kwargs)


def _through_twin(op: Overload, twin: Overload, *args: Any, **kwargs: Any) -> Any:
    """An in-place or `out=` call as its functional twin and a copy."""
    targets = written_tensors(op, args, kwargs)
    options = {name: value for name, value in kwargs.items() if name not in out_names(op)}
    inputs = tensors_in(args, options)
    results = tensors_in([twin(*with_numbers_wrapped(twin, args), **options)], {})
    is_pointwise = torch.Tag.pointwise in twin.tags
    for target, result in zip(targets, results, strict=True):
        if result.dtype != target.dtype:
            require(torch.can_cast(result.dtype, target.dtype))
            # Other ops compute in the dtype of `out`, or refuse it.
            require(is_pointwise and (not out_names(op) or _CASTS_TO_OUT.fullmatch(name_of(twin))))
        if result.shape != target.shape:
            require(bool(out_names(op)) and not target.numel())
            target.resize_(result.shape).as_strided_(result.shape, result.stride())
        # Only an elementwise op may write over its own input.
        require_writable(target, inputs, same_allowed=is_pointwise or not out_names(op))
    for target, result in zip(targets, results, strict=True):
        target.copy_(result)
    return tuple(targets) if len(targets) > 1 else targets[0]


def _as_results(results: Any, expected: Any, first_slot: int, written: list[Any]) -> Any:
    """Give each result the storage and the strides that PyTorch's own kernel would."""
    taken: set[int] = set()

    def conform(result: Any, like: Any) -> Any:
        if isinstance(result, tuple | list):
            likes = like or [None] * len(result)
            each = [conform(x, y) for x, y in zip(result, likes, strict=True)]
            return each if isinstance(result, list) else tuple(each)
        if not isinstance(result, torch.Tensor) or any(result is x for x in written):
            return result
        if result.is_cpu:
            raise Unsupported("its decomposition gives a host tensor")
        if like is not None and (result.shape, result.dtype) != (like.shape, like.dtype):
            raise Unsupported("its decomposition gives another shape or dtype than the op")
        slot = slot_of(result)
        is_new = slot >= first_slot and slot not in taken and slot not in current().constants
        taken.add(slot)
        return _laid_out(result, None if like is None else like.stride(), is_new)

    return conform(results, expected)


def _laid_out(result: torch.Tensor, strides: Sequence[int] | None, is_new: bool) -> torch.Tensor:
    if is_new and fills_storage(result):
        axes = zip(result.shape, result.stride(), strides or result.stride(), strict=True)
        if not result.numel() or all(size == 1 or a == b for size, a, b in axes):
            return result.as_strided(result.shape, strides or result.stride(), 0)
    if strides is None:
        order = None if 0 in result.stride() else storage_order(result)
        strides = dense_strides(result.shape, order)
    return copy_into(current().empty(result.shape, strides, result.dtype), result)
