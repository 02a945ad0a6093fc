"""Plans for calls whose tensors are in host memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.cache import Plan
from ..core.spec import Array
from ..kernel.signature import bind
from ..op.inference import Call
from ..tensor.allocation import allocator
from .binding import Fill, author_of, decomposed, filler, returns_results
from .outputs import as_result, checked_results, fresh_results, store, target_reader
from .selection import Selection

# Copying a result of this size is quicker than finding out whether its memory is shared.
_CHEAP_TO_COPY_BYTES = 1 << 14


def host_plan(call: Call, selection: Selection) -> Plan:
    """The plan that checks a call's values and runs what was selected."""
    kernel = selection.kernel
    if kernel is None:
        function = decomposed(call, selection.device)
        build = _in_place_decomposition_plan if call.schema.in_place else _returning_plan
        plan = build(call, function, "the decomposition")
    elif returns_results(call, kernel):
        function = bind(kernel.signature, kernel.function, call)
        plan = _returning_plan(call, function, author_of(kernel))
    elif call.schema.in_place:
        plan = _in_place_plan(call, filler(call.made_contiguous(call.schema.in_place), kernel))
    else:
        plan = _filling_plan(call, filler(call, kernel))
    return _checking_values(call, plan) if call.checks else plan


def _filling_plan(call: Call, fill: Fill) -> Plan:
    allocators = [allocator(spec) for spec in call.outputs]
    allocate, result_type = allocators[0], call.result_type
    read_targets = target_reader(call, np.ndarray)

    def plan(tensors: tuple[Array, ...], out: Any) -> Any:
        if out is not None:
            return fill_targets(tensors, out)
        if result_type is None:
            result = allocate()
            fill(*tensors, result)
            return result
        results = [make() for make in allocators]
        fill(*tensors, *results)
        return tuple.__new__(result_type, results)

    def fill_targets(tensors: tuple[Array, ...], out: Any) -> Any:
        targets = read_targets(out)
        if _can_be_filled(targets, tensors):
            fill(*tensors, *targets)
        else:
            results = [make() for make in allocators]
            fill(*tensors, *results)
            store(results, targets)
        return out if result_type is None else as_result(call, out)

    return plan


def _in_place_plan(call: Call, fill: Fill) -> Plan:
    """A fallback passes no `out`, and then the plan changes copies and returns them."""
    changed, read_targets = call.changed, target_reader(call, np.ndarray)
    unchanged = [k for k in range(len(call.inputs)) if k not in changed]

    def plan(tensors: tuple[Array, ...], out: Any) -> Any:
        others = [tensors[k] for k in unchanged]
        targets = None if out is None else read_targets(out)
        if targets and _can_be_filled(targets, others):
            fill(*others, *targets)
            return as_result(call, out)
        results = [tensors[k].copy() for k in changed]
        fill(*others, *results)
        if not targets:
            return call.pack(results)
        store(results, targets)
        return as_result(call, out)

    return plan


def _can_be_filled(targets: Sequence[Array], inputs: Sequence[Array]) -> bool:
    """Whether the targets are contiguous, aligned and apart from the inputs, as kernels need."""
    for target in targets:
        flags = target.flags
        if not flags.carray:
            return False
        for x in inputs:
            # Two arrays that each own their memory can't overlap, and that is quicker to see.
            if x is target or (
                not (x.base is None and flags.owndata) and np.may_share_memory(x, target)
            ):
                return False
    return True


def _returning_plan(call: Call, function: Callable[..., Any], author: str) -> Plan:
    ndarray, first, read_targets = np.ndarray, call.outputs[0], target_reader(call, np.ndarray)
    is_small = call.result_type is None and first.nbytes <= _CHEAP_TO_COPY_BYTES
    shape, dtype = first.shape if is_small else None, first.dtype

    def plan(tensors: tuple[Array, ...], out: Any) -> Any:
        if out is not None:
            targets = read_targets(out)
            store(fresh_results(checked_results(call, function(*tensors), author)), targets)
            return as_result(call, out)
        result = function(*tensors)
        if type(result) is ndarray and result.shape == shape and result.dtype is dtype:
            return result.copy()
        results = checked_results(call, result, author)
        del result
        return call.pack(fresh_results(results))

    return plan


def _in_place_decomposition_plan(call: Call, function: Callable[..., Any], author: str) -> Plan:
    """The decomposition may change its tensors itself and return them, or return new values."""
    read_targets = target_reader(call, np.ndarray)

    def plan(tensors: tuple[Array, ...], out: Any) -> Any:
        arrays = list(tensors)
        targets = [arrays[k].copy() for k in call.changed] if out is None else read_targets(out)
        for k, target in zip(call.changed, targets, strict=True):
            arrays[k] = target
        results = checked_results(call, function(*arrays), author)
        # A result may be a view of a tensor that is about to be overwritten.
        new = [(x.copy(), t) for x, t in zip(results, targets, strict=True) if x is not t]
        for values, target in new:
            target[...] = values
        return call.pack(targets) if out is None else as_result(call, out)

    return plan


def _checking_values(call: Call, plan: Plan) -> Plan:
    checked = [(k, name) for k, name in enumerate(call.inputs) if name in call.checks]
    check_values = call.check_values

    def check_and_run(tensors: tuple[Array, ...], out: Any) -> Any:
        for position, name in checked:
            check_values(name, tensors[position])
        return plan(tensors, out)

    return check_and_run
